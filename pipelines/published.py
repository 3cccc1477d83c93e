"""The published model, for deciding about one person at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from liftline.models.learners import Learner
from liftline.models.metrics.effects import uplift_of
from liftline.pipelines.config.campaign import Campaign, load_campaign
from liftline.pipelines.config.reading import Source
from liftline.pipelines.core.catalog import Feature, column_key, level_code, type_code
from liftline.pipelines.core.wording import listing
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.loading import numbered
from liftline.pipelines.readers.values import ValueReader
from liftline.pipelines.store.access import fetch, using_store
from liftline.pipelines.store.folder import campaign_folder
from liftline.pipelines.store.history import live_record
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.targeting.policy import policy_of
from liftline.pipelines.training.learning import stored_model
from liftline.pipelines.training.orders import OrderModels, load_order_models


@dataclass(frozen=True)
class Score:
    arm: str | None
    """What the published list's rule would send if there were no limits, or None for nothing."""
    uplift: dict[str, float]
    baseline: float


class PublishedModel:
    def __init__(
        self, learner: Learner, catalog: list[Feature], record: RunRecord, campaign: Campaign, orders: OrderModels
    ) -> None:
        self.learner, self.record, self._catalog = learner, record, catalog
        self._policy, self._order_models = policy_of(record), orders
        zone, as_built = campaign.timezone.key, Source(path="training.parquet")
        origins = {feature.origin for feature in catalog if feature.is_undated}
        self._readers = {feature.name: ValueReader(feature.name, as_built, zone) for feature in catalog}
        for origin in origins:
            self._readers[origin] = ValueReader(*_column_and_source(origin, record, campaign), zone)
        any_label = ValueReader("level", as_built, zone)
        self._level_of = {feature.name: any_label.label(feature.level) for feature in catalog if feature.level}
        self._levels = {(feature.origin, self._level_of[feature.name]) for feature in catalog if feature.level}
        self._codes = {feature.origin: set(feature.codes.values()) for feature in catalog if feature.codes}
        self._spellings = _numbered_levels(catalog)

    @property
    def inputs(self) -> list[str]:
        """The keys that `score` needs."""
        return list(dict.fromkeys(feature.origin if feature.is_undated else feature.name for feature in self._catalog))

    def score(self, person: Mapping[str, Any]) -> Score:
        """Give None for a blank. A category is its own column, or its one-hots and code as in training.parquet."""
        given = {column_key(str(name)): value for name, value in person.items()}
        values = [self._value(feature, given) for feature in self._catalog]
        outcomes, arms = self.learner.predict_outcomes([values]), self.learner.arms_[1:]
        orders = self._order_models.predict(None, np.array([values]))
        message = self._policy.message_for(outcomes, self.record.arm_for_everyone, orders)
        arm = None if message is None or self.record.rule == "test" else self.record.messages[message]
        return Score(arm, dict(zip(arms, uplift_of(outcomes)[0].tolist(), strict=True)), float(outcomes[0, 0]))

    def _value(self, feature: Feature, given: dict[str, Any]) -> float:
        name = feature.origin if feature.is_undated and column_key(feature.origin) in given else feature.name
        if column_key(name) not in given:
            absent = [key for key in self.inputs if column_key(key) not in given]
            raise InputError(f"The model needs {listing(absent)}. Give None for a blank.")
        value, reader = given[column_key(name)], self._readers[name]
        if feature.level and name == feature.origin:
            level = self._level(name, value)
            if level is not None and (name, level) not in self._levels:
                level = "other"
            return float(level == self._level_of[feature.name])
        if feature.codes and name == feature.origin:
            level = self._level(name, value)
            return code if level is not None and (code := level_code(level)) in self._codes[name] else np.nan
        if feature.measure == "type" and isinstance(value, str):
            event_type = reader.label(value)
            return np.nan if event_type is None else type_code(event_type)
        return reader.days(value) if feature.measure == "date" else reader.number(value)

    def _level(self, column: str, value: object) -> str | None:
        """A program that holds a code such as 0199 as a number has lost its zeros."""
        level = self._readers[column].label(value)
        known = self._spellings.get((column, level.removesuffix(".0")), set()) if level else set()
        if level in known or not known:
            return level
        if len(known) > 1:
            raise InputError(f"'{value}' in column '{column}' could be {listing(sorted(known))}. Give it as text.")
        return next(iter(known))


def _numbered_levels(catalog: list[Feature]) -> dict[tuple[str, str], set[str]]:
    """The levels that are all digits, by their column and their spelling without leading zeros."""
    spellings: dict[tuple[str, str], set[str]] = {}
    for feature in catalog:
        for level in filter(str.isdecimal, feature.codes or [feature.level or ""]):
            spellings.setdefault((feature.origin, level.lstrip("0") or "0"), set()).add(level)
    return spellings


@using_store()
def load_model(campaign_file: Path | str) -> PublishedModel:
    """The model behind the campaign's latest list."""
    campaign = load_campaign(Path(campaign_file))
    out = campaign_folder(Path(campaign_file), campaign)
    record = live_record(out)
    if not record or not record.model:
        raise InputError(f"{campaign_file} has published nothing yet. Run it first.")
    if not fetch(out / "state" / "models" / record.model).exists():
        raise InputError("The model held people's rows, and `liftline forget` deleted it. Run the campaign again.")
    if record.counts.get("without_overlap"):
        raise InputError(
            "This model comes from a log that was not randomised, and says nothing of some kinds of people, whom it "
            "cannot tell apart one at a time. Use the list, or take those people out of the campaign."
        )
    orders = load_order_models([out / "state" / "models" / record.model], record.order_measures, len(record.arms))
    return PublishedModel(*stored_model(out, record.model), record, campaign, orders)


def _column_and_source(origin: str, record: RunRecord, campaign: Campaign) -> tuple[str, Source]:
    """Where a run finds that column for the people whom it scores."""
    sources = campaign.sources
    for name, lookup in numbered("lookups", sources.lookups):
        for column, use in record.columns.get(name, {}).items():
            # A lookup's column has the key's name in front if the people have that column too.
            is_taken = column_key(column) in map(column_key, record.columns.get(sources.audience_name, {}))
            if "feature" in use.split(", ") and (
                origin == f"{lookup.key}_{column}" or (origin == column and not is_taken)
            ):
                return column, lookup
    return origin, getattr(sources, sources.audience_name)
