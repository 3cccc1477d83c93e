"""What a person should know about a run, in sentences that the report, the terminal and Airflow share."""

from datetime import UTC, datetime
from typing import Any

from liftline.models.core.estimate import Interval
from liftline.pipelines.core.wording import figure, listing, moment, total, with_range
from liftline.pipelines.report.accounts import add_up, totals_in_words
from liftline.pipelines.report.decision import decision, headline
from liftline.pipelines.report.last_list import last_list
from liftline.pipelines.report.outcome import noun_of, outcome_noun
from liftline.pipelines.store.record import RunRecord

ASSUMPTION = (
    "Assignment was not random. These figures assume that everything which affected both who was contacted and the "
    "outcome is among the features, and that all of those were recorded before the send. No check can confirm that: "
    "if it is false, the effects and the list are wrong, however narrow their ranges."
)


# What was left out of the data, by the start of its name in the record's counts.
SET_ASIDE = {
    "repeated_rows_in_": "repeated rows of sources.{} count once",
    "unknown_ids_in_": "ids of sources.{} match nobody",
    "no_longer_opted_out": "people who had opted out are no longer in sources.suppress",
    "rows_with_a_blank_arm": "rows have a blank arm, and are compared with nothing",
    "exposures_of_unknown_people": "exposures are of people who are not in sources.people, and have blank columns",
    "events_with_no_id": "events have no id",
    "held_out_but_sent": "held-out people were sent something, and count as held out",
    "late_sends": "rows came up to experiment.late_days after their wave, and count with it",
    "waves_with_one_start": "of your waves had arms logged at different times, so all windows open at the first send",
    "people_in_two_arms": "people are in two arms of a wave, and count in the one that they got first",
    "capped_outcomes": "outcomes were cut down to outcome.cap",
    "repeated_exposures": "rows repeat an earlier send and were ignored",
    "rows_beyond_the_tests": "rows, drawn at random, were left out of the leak and balance tests to fit memory_limit",
    "rows_beyond_memory": "rows, drawn at random, were left out of training to fit memory_limit. The effects use them",
}


def set_aside(record: RunRecord) -> list[str]:
    return _sample(record) + [
        f"{count:,} {words.format(name.removeprefix(start))}."
        for start, words in SET_ASIDE.items()
        for name, count in record.counts.items()
        if count and name.startswith(start)
    ]


def _sample(record: RunRecord) -> list[str]:
    if not (cap := record.counts.get("sample_cap")):
        return []
    taken, left = record.counts["rows_in_the_sample"], record.counts["rows_beyond_the_sample"]
    rows = f"a weighted sample of {taken:,} of the {taken + left:,}" if left else f"all {taken:,}"
    return [f"Training, the effects and the gate use {rows} valid rows. The cap, spark.sample_rows, is about {cap:,}."]


def not_checked(record: RunRecord) -> list[str]:
    """The checks that might have found a fault, had they been made. Those with nothing to check are only counted."""
    verdicts = [*record.checks, *record.list_checks]
    applicable = [verdict for verdict in verdicts if verdict.applicable]
    lines = [
        f'Not checked for {_subjects(verdict.subjects)}: "{verdict.check}" {verdict.why_not}'
        for verdict in applicable
        if verdict.status == "not checked"
    ]
    if inapplicable := {verdict.check for verdict in verdicts} - {verdict.check for verdict in applicable}:
        lines.append(f"Checks that do not apply to this campaign: {len(inapplicable)}. The report lists them.")
    return lines


def _subjects(subjects: list[str]) -> str:
    return subjects[0] if len(subjects) == 1 else f"{subjects[0]} and {len(subjects) - 1} more"


def findings(record: RunRecord) -> list[str]:
    """What a person should know before acting on the run, most important first."""
    summary = [headline(record), *decision(record)]
    if record.status in ("rejected", "failed"):
        return summary + withdrawals(record) + last_list(record)
    return [
        *summary,
        *([] if record.randomised else [ASSUMPTION]),
        *_audience(record),
        *record.notes,
        *set_aside(record),
        *not_checked(record),
        *_left_out(record),
        *_estimates(record),
        *alerts(record),
        *_last_result(record),
        *_terms_of_the_list(record),
    ]


def _audience(record: RunRecord) -> list[str]:
    if not record.policy.audience or "eligible" not in record.counts:
        return []
    line = f"{record.counts['outside_the_audience']:,} people are outside the audience, {record.policy.audience}."
    if (rows := record.counts.get("rows_like_the_audience")) is not None:
        line += f" The list is judged on the {rows:,} rows of the experiment that were inside it at their send."
    return [line]


def _left_out(record: RunRecord) -> list[str]:
    waves_by_note: dict[str, list[str]] = {}
    for wave in record.waves:
        if not wave.used:
            waves_by_note.setdefault(wave.note, []).append(wave.wave)
    return [
        *(f"Left out: {sentence}" for sentence in record.arms_left_out.values()),
        *(f"Wave {listing(waves, 3)} is left out. {note}" for note, waves in waves_by_note.items()),
    ]


def _estimates(record: RunRecord) -> list[str]:
    lines = effect_lines(record.effects, record.binary_outcome)
    for name, part in record.outcomes.items():
        lines += effect_lines(part.effects, part.binary, f" on {name} alone")
    if record.qini and record.qini != Interval(0, 0, 0):
        qini = with_range(record.qini, record.binary_outcome)
        lines.append(f"Qini of {record.learner}: {qini}, {_of_the_ranking(record.qini, record.ranking_proven)}")
    return lines


def _of_the_ranking(qini: Interval, is_proven: bool) -> str:
    if is_proven:
        return "so the ranking is proven"
    if qini.low > 0:
        return "but with the model's list held, the ranking is not proven"
    return "so the ranking is " + ("worse than chance" if qini.high < 0 else "not proven")


def _last_result(record: RunRecord) -> list[str]:
    """Of the newest closed wave, if that was a published list, and of all lists so far."""
    if not record.accounts or not (account := record.accounts[-1]).is_list:
        return []
    lists = [each for each in record.books if each.is_list]
    so_far = totals_in_words("All lists so far", add_up(lists)) if len(lists) > 1 else []
    if not account.incremental_outcomes:
        return [f"{account.wave} has no result. {account.note or 'It had too few controls.'}", *so_far]
    noun = noun_of(account.terms.outcome, account.terms.binary_outcome) if account.terms else outcome_noun(record)
    forecast = "" if account.predicted_outcomes is None else f", against {account.predicted_outcomes:+,.0f} predicted"
    profit = f" Profit: {total(account.profit)}." if account.profit else ""
    return [f"{account.wave} changed {noun} by {total(account.incremental_outcomes)}{forecast}.{profit}", *so_far]


def _terms_of_the_list(record: RunRecord) -> list[str]:
    if not record.valid_until:
        return []
    spend = "" if record.spend is None else f"Spend: {record.spend:,.2f}. "
    expired = ", which has passed" if record.valid_until < datetime.now(UTC) else ""
    drawn = f"Held out: {record.counts['held_out']:,}. Explored: {record.counts['explored']:,}"
    return [
        spend + (f"Controls: {record.counts['not_targeted']:,}" if record.rule == "test" else drawn),
        f"Valid until {moment(record.valid_until)}{expired}",
    ]


def withdrawals(record: RunRecord) -> list[str]:
    lines = []
    if record.taken_off_latest and record.status != "published":
        lines.append(
            f"{record.taken_off_latest:,} people who opted out or were forgotten were taken off the latest list. "
            "Import its removals."
        )
    if record.withdrawal_error and record.status != "published":
        lines.append(f"The latest list may still hold people who have opted out. {record.withdrawal_error}")
    if record.table_error:
        lines.append(record.table_error)
    if withdrawn := record.counts.get("withdrawn"):
        people = "1 person was" if withdrawn == 1 else f"{withdrawn:,} people were"
        lines.append(f"{people} taken off this list after it was drawn. Its forecast still counts them.")
    return lines


def alerts(record: RunRecord) -> list[str]:
    lines = withdrawals(record)
    if record.effect_moved_in:
        lines.append(f"The effect changed in wave '{record.effect_moved_in}'. Earlier waves now count for little.")
    if record.kept_model:
        lines.append(
            "The retrained model was clearly worse on the newest wave, or is not yet proven, so the one in use stays."
        )
    return lines + last_list(record)


def comparison_table(comparison: dict[str, Any]) -> list[tuple[str, ...]]:
    binary, first = comparison["binary_outcome"], comparison["reference"]

    def with_interval(interval: dict[str, float]) -> str:
        return "{} ({} to {})".format(*(figure(value, binary, 1) for value in interval.values()))

    head = ("Learner", "Qini", f"Minus {first}", "AUU", "AUL treated", "AUL control", "Mann-Whitney p", "ROC area")
    table: list[tuple[str, ...]] = [head]
    for name, metrics in sorted(comparison["learners"].items(), key=lambda item: -item[1]["qini"]["estimate"]):
        paired = (
            (with_interval(metrics["qini_difference"]), f"{metrics['mann_whitney_p']:.2g}")
            if name != first
            else ("", "")
        )
        areas = (figure(metrics[area]["estimate"], binary, 1) for area in ("auu", "aul_treated", "aul_control"))
        roc = f"{metrics['persuadable_auc']:.3f}" if "persuadable_auc" in metrics else ""
        table.append((name, with_interval(metrics["qini"]), paired[0], *areas, paired[1], roc))
    return table if table[1][-1] else [row[:-1] for row in table]


def effect_lines(effects: dict[str, Interval], binary: bool, on: str = "") -> list[str]:
    return [f"Effect of '{arm}'{on}: {with_range(effect, binary)}" for arm, effect in effects.items()]
