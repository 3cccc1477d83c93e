"""Columns which show that the experiment was drawn otherwise than the campaign file says."""

from collections.abc import Iterator, Mapping

import pandas as pd

from liftline.models.diagnostics.design import Experiments, find_clustering, find_experiments
from liftline.pipelines.core.database import Connection, fetch_frame, read_parquet
from liftline.pipelines.core.experiment_names import may_name_experiments, names_experiments
from liftline.pipelines.ingest.design_sample import sample_path
from liftline.pipelines.store.anomalies import Anomaly
from liftline.pipelines.store.folder import RunFolder

SAME_EFFECT_P = 1e-4
MOST_NAMED = 4


def review_design(con: Connection, folder: RunFolder, control: str) -> list[Anomaly]:
    """`con` is the warehouse's. Published lists are left out, since their design is known."""
    found: list[Anomaly] = []
    for sample in folder.details("design_sample") or []:
        source, columns = sample["source"], sample["columns"]
        query = f"""
            select wave, arm, outcome, unit, {", ".join(columns)}
            from (
                select exposure_id, wave, arm, outcome,
                    coalesce('household ' || cluster_id, person_key::text) as unit
                from experiment where list_number = 0
            ) as drawn
            join (select exposure_id, {sample["key"]} from int_exposures) as exposures using (exposure_id)
            join {read_parquet(sample_path(folder, source))} as sampled using ({sample["key"]})"""
        found += judge_design(fetch_frame(con, query), source, columns, control)
    return found


def judge_design(rows: pd.DataFrame, source: str, columns: Mapping[str, str], control: str) -> Iterator[Anomaly]:
    """`rows` has wave, arm, outcome and unit, and the `columns` of that source, whose names are given by field."""
    if source != "people":
        yield from _mixed_experiments(rows, source, columns, control)
    # An ESP sends each arm in batches of its own, so a log's columns would look like clusters.
    if source != "exposures":
        yield from _undeclared_clusters(rows, source, columns)


def _mixed_experiments(rows: pd.DataFrame, source: str, columns: Mapping[str, str], control: str) -> Iterator[Anomaly]:
    for field, name in columns.items():
        # A table's other columns are traits, by which the effect is hoped to differ.
        if source == "table" and not may_name_experiments(name):
            continue
        found = find_experiments(rows[field], rows["arm"] != control, rows["wave"], rows["outcome"])
        if found and _are_separate(found, name):
            message = (
                f"sources.{source} seems to hold {len(found.units)} experiments, which are pooled as one: each value "
                f"of '{name}' has controls of its own{_effects(found, name, rows['outcome'])}. Keep one with "
                f"sources.{source}.where, as in where: {{{name}: {_example(found, name)}}}. Approve only if they are "
                "one test of the same messages."
            )
            yield Anomaly(kind="mixed_experiments", subject=name, message=message)


def _are_separate(found: Experiments, name: str) -> bool:
    """The less the header says, the more the effects have to."""
    differ = found.same_effect_p < SAME_EFFECT_P
    if names_experiments(name):
        return found.concurrent or differ
    if may_name_experiments(name):
        return found.opposed or (found.concurrent and differ)
    return found.concurrent and found.opposed


def _effects(found: Experiments, name: str, outcome: pd.Series) -> str:
    is_binary = outcome.dropna().isin([0, 1]).all()
    shown = [
        (f"{100 * effect:+.1f} points" if is_binary else f"{effect:+,.3g}")
        + (f" in '{label}'" if may_name_experiments(name) else "")
        for label, effect in list(found.effects.items())[:MOST_NAMED]
    ]
    return f", and the effect is {' against '.join(shown)}" if shown else ""


def _example(found: Experiments, name: str) -> str:
    return str(next(iter(found.units))) if may_name_experiments(name) else "VALUE"


def _undeclared_clusters(rows: pd.DataFrame, source: str, columns: Mapping[str, str]) -> Iterator[Anomaly]:
    """The largest groups, in the wave that has most people outside its largest arm."""
    if rows.empty:
        return
    sizes = rows.groupby(["wave", "arm"]).size().groupby("wave")
    units = rows[rows["wave"] == (sizes.sum() - sizes.max()).idxmax()].drop_duplicates("unit")
    clusterings = {
        name: found for field, name in columns.items() if (found := find_clustering(units[field], units["arm"]))
    }
    if clusterings:
        name = min(clusterings, key=lambda name: clusterings[name].groups)
        found = clusterings[name]
        message = (
            f"Whole groups seem to have been randomised: people who share a value of '{name}' in sources.{source} "
            f"share their arm ({found.units:,} people looked at, in {found.groups:,} groups). Counted as people, the "
            f"ranges are too narrow, and luck passes for an effect. Set experiment.cluster: {name}. Approve only if "
            "people were randomised one by one, and the column was set afterwards."
        )
        yield Anomaly(kind="undeclared_cluster", subject=source, message=message)
