"""Has dbt apply the campaign's rules and build features and labels, and writes them out under readable names."""

from dataclasses import asdict, dataclass
from datetime import datetime

from liftline.pipelines.config.policy import Policy
from liftline.pipelines.core.catalog import Feature, without
from liftline.pipelines.core.database import Connection, write_parquet
from liftline.pipelines.core.engine import Engine
from liftline.pipelines.core.files import replacing
from liftline.pipelines.features import staging
from liftline.pipelines.features.at_the_send import Leaks, find_leaking_columns
from liftline.pipelines.features.marts import LEADING_COLUMNS
from liftline.pipelines.features.own_models import build_own_models, gather_own_columns
from liftline.pipelines.features.sent_lists import read_sent_lists, read_unsent_lists
from liftline.pipelines.ingest.labels import find_control, resolve_policy
from liftline.pipelines.steps.audience_rule import apply_audience
from liftline.pipelines.steps.doubts import doubted
from liftline.pipelines.steps.result import StepResult, reporting
from liftline.pipelines.store.folder import FEATURES
from liftline.pipelines.store.ledger import earlier_entries
from liftline.pipelines.store.lists import SentList, UnsentList
from liftline.pipelines.store.run import Run
from liftline.pipelines.validation.lists import review_partly_logged, review_silent_log
from liftline.pipelines.validation.undeclared_design import review_design


@dataclass(frozen=True, kw_only=True)
class Matched(StepResult):
    sent_lists: list[SentList]
    unsent_lists: list[UnsentList]


@dataclass(frozen=True, kw_only=True)
class ArmsResolved(StepResult):
    control: str
    policy: Policy


def build(run: Run, engine: Engine) -> list[StepResult]:
    campaign, own_models = run.campaign, run.campaign.features.models
    has_lists = bool(earlier_entries(run.folder)) and not campaign.outcome.is_logged
    ingested = run.folder.details("ingest")
    parts = staging.optional_parts(campaign, has_lists, ingested["untimed_controls"] > 0, ingested["has_always"])
    parts["orders"] = bool(run.folder.details("orders"))
    with (
        reporting() as found,
        # Built aside and moved into place, so that someone reading the last warehouse locks nothing.
        replacing(run.dir / "warehouse") as folder,
        engine.warehouse(folder, run.work / "raw") as warehouse,
    ):
        warehouse.dbt(["build", "--exclude-resource-type", "unit_test", *staging.dbt_options(campaign, parts)])
        with warehouse.connect() as con:
            if has_lists:
                found.append(_match_lists(con, run, parts["unsent_effects"]))
            found.append(StepResult(counts=(counts := staging.count_exposures(con, parts))))
            staging.refuse_blanks_outside_lists(con, campaign)
            staging.refuse_contacted_holdout(con, counts)
            found.append(arms := _resolve_arms(con, run))
            found.append(doubted(run, review_design(con, run.folder, arms.control)))
            engine.check_fits(counts["exposures"], "exposures")
            leaks = _find_leaks(con, run)
            found.append(StepResult(notes=leaks.notes))
        own_tables = build_own_models(warehouse, run.home, own_models, leaks) if own_models else []
        with warehouse.connect() as con:
            _export(con, run, engine, own_tables, leaks)
        return found


def _match_lists(con: Connection, run: Run, has_effects: bool) -> Matched:
    assert run.record.as_of
    unsent = read_unsent_lists(con, has_effects)
    partly = doubted(run, review_partly_logged(run.campaign, sent := read_sent_lists(con), run.record.as_of))
    doubts = review_silent_log(run.campaign, unsent, run.record.as_of) + partly.doubts
    return Matched(sent_lists=sent, unsent_lists=unsent, doubts=doubts, anomalies=partly.anomalies)


def _resolve_arms(con: Connection, run: Run) -> ArmsResolved:
    campaign, arms = run.campaign, staging.read_arms(con)
    column = campaign.sources.assignments.arm or "arm"
    control = find_control(con, arms, column, campaign.experiment.control, "experiment.control")
    has_later_exposures = run.folder.details("ingest")["later_exposures"] > 0
    unsent_arm = run.record.changed(control=control).unsent_arm
    policy, salesforce_campaigns = resolve_policy(con, campaign, arms, unsent_arm, has_later_exposures)
    run.folder.write_details("salesforce_campaigns", salesforce_campaigns)
    return ArmsResolved(control=control, policy=policy)


def _find_leaks(con: Connection, run: Run) -> Leaks:
    since = {
        name: datetime.fromisoformat(time) for name, time in run.folder.details("people")["recorded_since"].items()
    }
    leaks = find_leaking_columns(con, run.campaign.features, since)
    run.folder.write_details(
        "leaks", {"left_out": leaks.left_out, "partly": list(leaks.partly), "recorded": leaks.recorded}
    )
    return leaks


def _export(con: Connection, run: Run, engine: Engine, own_tables: list[str], leaks: Leaks) -> None:
    named, values = _name_features(con, own_tables)
    activities = con.execute("select event_type from raw.event_types union select arm from int_contacts").fetchall()
    known = [*run.folder.details("ingest")["columns"], *(name for (name,) in activities)]
    kept = without(named, run.campaign.features.exclude, "exclude", known)
    contact_columns = run.campaign.publish.contacts.columns.values()
    kept = [index for index in kept if not named[index].shows_contact_detail(contact_columns)]
    kept = [index for index in kept if not (named[index].is_undated and named[index].origin in leaks.left_out)]
    run.folder.write_details("features", [asdict(named[index]) for index in kept])
    chosen = {named[index].name: _masked(named[index], values[index], leaks) for index in kept}
    if len(run.campaign.outcome.parts) > 1:
        with replacing(run.work / "outcome_parts.parquet") as scratch:
            write_parquet(con, "select exposure_id, part_id, value from int_outcome_parts", scratch)
    engine.export(con, chosen, bool(own_tables))
    audience = [partition.work / "audience.parquet" for partition in run.folder.partitions("audience")]
    engine.merge_files(audience, run.dir / FEATURES, "lz4")
    if run.campaign.policy.audience:
        apply_audience(con, run, engine, dict(zip(named, values, strict=True)), bool(own_tables))


def _masked(feature: Feature, value: str, leaks: Leaks) -> str:
    return leaks.masked(feature.origin, value, "features") if feature.is_undated else value


def _name_features(con: Connection, own_tables: list[str]) -> tuple[list[Feature], list[str]]:
    """Each feature, and the SQL for its value."""
    entries = con.execute("""
        select 'features.feature_' || feature_id, name, family, origin, measure,
            case when family = 'category' then substr(name, length(origin) + 2) end
        from feature_catalog order by feature_id""").fetchall()
    entries += [
        (f"own.own_{number}", column, "own", table, "number", None)
        for number, (table, column) in enumerate(gather_own_columns(con, own_tables))
    ]
    codes = _level_codes(con)
    taken, features = {*LEADING_COLUMNS, "unit", "file_row_number"}, []
    for _, name, family, origin, measure, level in entries:
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        features.append(Feature(name, family, origin, measure, level, codes[origin] if family == "code" else None))
    return features, [value for value, *_ in entries]


def _level_codes(con: Connection) -> dict[str, dict[str, int]]:
    """By category and level."""
    codes: dict[str, dict[str, int]] = {}
    for name, level, code in con.execute("""
        select name, level, code from int_common_levels join raw.attributes using (attribute_id)
        where code is not null order by name, level""").fetchall():
        codes.setdefault(name, {})[level] = code
    return codes
