"""Checks the data and the randomisation, and chooses the rows that the run may learn from.

Every figure is added up from the experiment's partitions, of which a run on one machine has one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC
from functools import partial
from typing import Any

import pandas as pd

from liftline.expectations.checks import Failure
from liftline.expectations.suite import Validator
from liftline.expectations.verdict import CheckVerdict
from liftline.expectations.wave_statistics import Design
from liftline.models.core.parts import Parts
from liftline.models.core.sampling import position_of
from liftline.pipelines.core.catalog import without
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.files import replacing
from liftline.pipelines.errors import LiftlineError, ValidationFailed
from liftline.pipelines.steps.doubts import doubted
from liftline.pipelines.steps.input_review import review_inputs
from liftline.pipelines.steps.result import StepResult
from liftline.pipelines.store.accounts import Account
from liftline.pipelines.store.adjustment import adjustment_column
from liftline.pipelines.store.anomalies import Anomaly
from liftline.pipelines.store.counts import as_counts
from liftline.pipelines.store.dataset import read_catalog, read_names, write_frame
from liftline.pipelines.store.folder import RunFolder
from liftline.pipelines.store.history import is_backfill, live_record
from liftline.pipelines.store.ledger import earlier_entries
from liftline.pipelines.store.memory import most_feature_rows
from liftline.pipelines.store.message_test import MessageTest
from liftline.pipelines.store.record import Wave
from liftline.pipelines.store.run import Run
from liftline.pipelines.validation.adjustment import with_adjustment
from liftline.pipelines.validation.arms import choose_arms
from liftline.pipelines.validation.blocks import (
    Cells,
    cells_of,
    count_by_block,
    describe_waves,
    with_a_comparison,
    with_blocks,
    with_comparable,
    with_pooled_strata,
)
from liftline.pipelines.validation.bookkeeping import Export, update_books
from liftline.pipelines.validation.contract import check_contract, check_marts, count_capped, summarise_outcomes
from liftline.pipelines.validation.design import excluded_waves, planned_arms, read_design, refuse_unplanned_arms
from liftline.pipelines.validation.evidence import next_closing, review_lost_waves
from liftline.pipelines.validation.leaks import check_leaks
from liftline.pipelines.validation.list_arms import Sends, arms_of_lists
from liftline.pipelines.validation.lists import why_not_learnt_from
from liftline.pipelines.validation.orders import order_sizes, refuse_unseen_discounts, with_excess_over_cap
from liftline.pipelines.validation.rows import is_always, read_rows, with_features, without_always
from liftline.pipelines.validation.wave_column import doubt_wave_column
from liftline.pipelines.validation.waves import RandomisationTests, judge_waves

KEPT_COLUMNS = [
    *("exposure_id", "row", "training_row", "unit", "wave", "draw", "period", "list_number"),
    *("arm", "probability", "outcome", "comparable"),
]
LATE_SENDS = (
    " Rows of the days after a wave were read as its late sends. If they are not, set experiment.late_days to 0."
)

Rows = Parts[pd.DataFrame]


@dataclass(frozen=True, kw_only=True)
class Validation(StepResult):
    waves: list[Wave] = field(default_factory=list)
    binary_outcome: bool = True
    outcome_size: float = 1
    order_sizes: dict[str, float] = field(default_factory=dict)
    arms: list[str] = field(default_factory=list)
    arms_left_out: dict[str, str] = field(default_factory=dict)
    new_messages: dict[str, MessageTest] = field(default_factory=dict)
    accounts: list[Account] = field(default_factory=list)
    open_accounts: list[Account] = field(default_factory=list)
    checks: list[CheckVerdict] = field(default_factory=list)


@dataclass
class _Progress:
    """What the step has found so far, which the report shows even if a check stops the run."""

    validator: Validator = field(default_factory=Validator)
    found: Validation = field(default_factory=Validation)

    def add(self, **fields: Any) -> None:
        self.found = replace(self.found, **fields)

    def count(self, **counts: Any) -> None:
        self.add(counts=self.found.counts | as_counts(counts))

    def doubt(self, run: Run, anomalies: list[Anomaly]) -> None:
        new = doubted(run, anomalies)
        self.add(doubts=self.found.doubts + new.doubts, anomalies=self.found.anomalies + new.anomalies)

    def result(self) -> Validation:
        return replace(self.found, checks=self.validator.verdicts)


def validate(run: Run, engine: Engine) -> Validation:
    with _reporting(run.folder) as progress:
        partitions = engine.distribute(run.folder.partitions("experiment"))
        rows = partitions.map(read_rows)
        always, rows = rows.map(lambda part: part[is_always(part)]), rows.map(without_always)
        if run.campaign.experiment.strata:
            rows = with_pooled_strata(rows)
        block_counts = count_by_block(rows)
        progress.add(waves=describe_waves(block_counts, str(run.record.control)))
        cells = cells_of(block_counts, str(run.record.control))
        design = read_design(run.campaign, cells.arms)

        _check_data(run, engine, progress, rows, design, block_counts)
        if run.record.randomised:
            column = run.campaign.sources.assignments.wave
            doubts = doubt_wave_column(column, rows, design)
            progress.doubt(run, [Anomaly(kind="wave_column", subject=str(column), message=each) for each in doubts])
        rows = with_comparable(with_blocks(rows, block_counts), cells)
        _check_features_and_waves(run, progress, partitions.zip(rows), design)

        record = progress.found.added_to(run.record)
        rows = with_adjustment(run.folder, run.campaign, record, partitions.zip(rows), cells)

        known = rows.map(lambda part: part[part["outcome"].notna()])
        valid = _keep_used_waves_and_arms(run, progress, _keep_sent_messages(run, progress, rows, known), cells)
        if not run.record.randomised:
            valid = with_a_comparison(_keep_overlapping(run, engine, progress, valid), cells)
        progress.doubt(run, review_inputs(run, rows, progress.found.waves))
        _keep_books(run, progress, rows, always, block_counts)
        _save_valid_rows(run, engine, progress, valid, cells)
    return progress.result()


@contextmanager
def _reporting(folder: RunFolder) -> Iterator[_Progress]:
    """However the checks end, leaves their Data Docs and their verdicts."""
    progress = _Progress()
    try:
        yield progress
    except LiftlineError as error:
        error.found = progress.result()
        raise
    finally:
        with replacing(folder.dir / "data_docs" / "experiment") as site:
            site.mkdir()
            progress.validator.save_data_docs(site)


def _check_data(
    run: Run, engine: Engine, progress: _Progress, rows: Rows, design: Design, block_counts: pd.DataFrame
) -> None:
    planned = planned_arms(design, arms_of_lists(run.record, progress.found.waves))
    failures = check_marts(engine, progress.validator, run.folder, rows, planned)
    refuse_unplanned_arms(design, planned)
    _stop_on(failures)

    outcomes = summarise_outcomes(rows)
    progress.add(binary_outcome=outcomes.is_binary, outcome_size=outcomes.size)
    progress.count(**outcomes.counts)
    # Surveys and elections may be reported long after the event log ends, but it must reach the sends.
    needed_until = run.record.requested_as_of or block_counts["last"].max().tz_localize("UTC")
    closing = next_closing(block_counts, run.campaign) if outcomes.counts["open_windows"] else ""
    _stop_on(check_contract(progress.validator, run.campaign, outcomes, run.record.log_end, needed_until, closing))
    if closing:
        progress.add(notes=[*progress.found.notes, closing])
    if run.campaign.outcome.cap:
        progress.count(capped_outcomes=rows.sum(count_capped))


def _check_features_and_waves(
    run: Run, progress: _Progress, rows: Parts[tuple[RunFolder, pd.DataFrame]], design: Design
) -> None:
    campaign, all_features = run.campaign, read_catalog(run.folder)
    catalog = [all_features[index] for index in without(all_features, campaign.features.allow, "allow")]
    most_rows = most_feature_rows(campaign, len(catalog))
    parts = rows.map(partial(with_features, catalog, most_rows, f"{campaign.name}/checked"))

    sampled, leaks = check_leaks(progress.validator, parts, catalog, campaign.features.allow)
    progress.count(rows_beyond_the_tests=progress.found.counts["known_outcomes"] - sampled)
    _stop_on(leaks)

    waves, later_waves_possible = progress.found.waves, bool(run.folder.details("ingest")["later_exposures"])
    excluded = excluded_waves(campaign.experiment.exclude_waves, [wave.wave for wave in waves], later_waves_possible)
    judged = judge_waves(
        RandomisationTests(progress.validator, parts, catalog, design, run.record.randomised),
        waves,
        excluded,
        unfair_lists={sent.wave: why_not_learnt_from(sent) for sent in run.record.sent_lists},
    )
    progress.add(waves=judged.waves)
    run.folder.write_details("balance", judged.balance)
    if judged.refusal:
        raise ValidationFailed(judged.refusal + (LATE_SENDS if run.record.counts.get("late_sends") else ""))
    live = live_record(run.out)
    before = live.waves if live and not is_backfill(run.record, live) else []
    progress.add(doubts=progress.found.doubts + review_lost_waves(judged.waves, excluded, before))


def _keep_sent_messages(run: Run, progress: _Progress, rows: Rows, known: Rows) -> Rows:
    """Also counts how many people each new message has reached."""
    record, waves = run.record, progress.found.waves
    if not (record.sent_lists or record.policy.new_messages):
        return known
    excluded = excluded_waves(run.campaign.experiment.exclude_waves, [wave.wave for wave in waves], True)
    sends, closes_after = Sends.count(rows, waves, excluded, record.unsent_arm), run.campaign.outcome.closes_after
    tests = {name: sends.progress(name, closes_after) for name in record.policy.new_messages}
    progress.add(new_messages=tests, notes=progress.found.notes + sends.notes())
    return sends.without_unsent(known)


def _keep_used_waves_and_arms(run: Run, progress: _Progress, rows: Rows, cells: Cells) -> Rows:
    used = [wave.wave for wave in progress.found.waves if wave.used]
    rows = rows.map(lambda part: part[part["wave"].isin(used)])
    choice = choose_arms(progress.validator, rows, str(run.record.control), progress.found.binary_outcome)
    # A new message needs no advice on its size: its test goes on until it can be judged.
    left_out = {arm: why for arm, why in choice.left_out.items() if arm not in progress.found.new_messages}
    progress.add(arms=choice.arms, arms_left_out=left_out)
    progress.count(rows_with_no_comparison=choice.rows_with_no_comparison)
    _stop_on(choice.failures)
    return with_a_comparison(rows.map(lambda part: part[part["arm"].isin(choice.arms)]), cells)


def _keep_overlapping(run: Run, engine: Engine, progress: _Progress, rows: Rows) -> Rows:
    # Imported late: it brings in the learners, which a randomised experiment's check never needs.
    from liftline.pipelines.validation.overlap import estimate_overlap

    arms = progress.found.arms
    overlap = estimate_overlap(engine, progress.validator, run.folder, rows.whole, arms, run.campaign.name)
    progress.count(rows_without_overlap=overlap.rows_without)
    _stop_on(overlap.failures)
    return engine.distribute([overlap.rows])


def _keep_books(run: Run, progress: _Progress, rows: Rows, always: Rows, block_counts: pd.DataFrame) -> None:
    starts = block_counts.groupby("wave")["first"].min()
    export = Export(
        rows=rows,
        always=always if run.folder.details("ingest")["has_always"] else None,
        first_sends={wave: None if pd.isna(at) else at.tz_localize(UTC).to_pydatetime() for wave, at in starts.items()},
        order_measures=run.folder.details("orders"),
        has_households=bool(run.campaign.experiment.cluster),
    )
    books = update_books(run.out, progress.found.added_to(run.record), earlier_entries(run.folder), export)
    progress.add(
        accounts=[account for account in books if account.has_outcomes],
        open_accounts=[account for account in books if not account.has_outcomes],
    )


def _save_valid_rows(run: Run, engine: Engine, progress: _Progress, valid: Rows, cells: Cells) -> None:
    progress.count(rows_used=valid.sum(lambda part: int(part["comparable"].sum())))
    if has_cap := bool(run.campaign.outcome.cap):
        valid = valid.map(with_excess_over_cap)
    refuse_unseen_discounts(valid, run.record.policy, [*progress.found.arms, *progress.found.new_messages])
    progress.add(order_sizes=order_sizes(valid, run.record.policy, run.folder.details("orders"), has_cap))
    columns = [*KEPT_COLUMNS, *progress.found.order_sizes, *map(adjustment_column, progress.found.arms)]
    valid = valid.map(lambda part: part.filter(columns))
    rows, cap = engine.training_rows(valid, cells.blocks, cells.arms)
    if cap:
        progress.count(sample_cap=cap, rows_in_the_sample=len(rows), rows_beyond_the_sample=valid.sum(len) - len(rows))
    position = position_of(read_names(run.folder, rows), run.campaign.name)
    write_frame(run.folder, "valid", rows.assign(position=position))


def _stop_on(failures: list[Failure]) -> None:
    if failures:
        raise ValidationFailed(" ".join(failure.sentence for failure in failures))
