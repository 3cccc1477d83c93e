"""Pages that need no network: report.html, for every run however it ended, and compare.html."""

from functools import cache, partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from liftline.pipelines.core.catalog import Feature
from liftline.pipelines.core.files import write_text
from liftline.pipelines.core.wording import figure, moment, rough, rough_range, with_range
from liftline.pipelines.report.accounts import accounts_table, statement, statement_in_words
from liftline.pipelines.report.charts import curve_chart, decile_chart, history_chart, lines_chart, size_chart
from liftline.pipelines.report.decision import decision, headline
from liftline.pipelines.report.findings import ASSUMPTION, alerts, comparison_table, not_checked, set_aside
from liftline.pipelines.report.outcome import outcome_noun
from liftline.pipelines.report.wording import wording_of
from liftline.pipelines.store.folder import read_details
from liftline.pipelines.store.record import RunRecord

FEATURES_SHOWN = 12


def write_report(record: RunRecord, source: Path, folder: Path) -> None:
    """From the details in the folder `source`."""
    details = partial(read_details, source)
    # Details left by an earlier attempt at a later step say nothing about a run that then stopped.
    evaluation = details("evaluation") if record.status not in ("rejected", "failed") else None
    features = [Feature(**feature) for feature in details("features") or []]
    books = statement(record.campaign, record.as_of, record.books)
    page = _render(
        "report",
        record,
        headline=headline(record),
        decision=decision(record),
        wording=wording_of(record),
        outcome_noun=outcome_noun(record),
        notes=[*record.notes, *set_aside(record), *not_checked(record), *alerts(record)],
        evaluation=evaluation,
        charts=_charts(record, evaluation) if evaluation else {},
        accounts=accounts_table(books.waves),
        account_totals=statement_in_words(books),
        history=history_chart(record.books, _scale(record)),
        the_list=details("list") if record.targets else None,
        targeting_rates=details("targeting_rates") if record.targets else None,
        drivers=details("drivers") if evaluation else None,
        drift=_largest(details("drift") or {}) if evaluation else [],
        gaps=_largest(details("balance") or {}),
        weights=_largest_weights(record.arms[1:], features, details("weights")) if evaluation else {},
        features=features,
        undated=sorted({feature.origin for feature in features if feature.is_undated} - _recorded(details("leaks"))),
    )
    write_text(folder / "report.html", page)


def _charts(record: RunRecord, evaluation: dict[str, Any]) -> dict[str, Any]:
    eligible = record.counts["eligible"]
    listed = wording_of(record).people_on_the_size_chart()
    return {
        "qini": curve_chart(evaluation["curve"], "qini", _scale(record)),
        "deciles": decile_chart(evaluation["deciles"], _scale(record)),
        "gain": size_chart(evaluation["gain_curve"], eligible, listed)
        if evaluation.get("gain_curve") and eligible
        else None,
    }


def write_comparison(record: RunRecord, comparison: dict[str, Any], folder: Path) -> None:
    learners = comparison["learners"]
    rocs = {name: metrics["persuadable_roc"] for name, metrics in learners.items() if "persuadable_roc" in metrics}
    page = _render(
        "compare",
        record,
        comparison=comparison,
        table=comparison_table(comparison),
        curves=lines_chart({name: metrics["curve"] for name, metrics in learners.items()}, _scale(record)),
        rocs=rocs and lines_chart(rocs, 100),
    )
    write_text(folder / "compare.html", page)


def _render(page: str, record: RunRecord, **values: Any) -> str:
    unit = "percentage points" if record.binary_outcome else "outcome per person"
    return render(page, record.binary_outcome, run=record, assumption=ASSUMPTION, unit=unit, **values)


def render(page: str, binary: bool = True, **values: Any) -> str:
    return _templates(binary).get_template(f"{page}.html.jinja").render(**values)


@cache
def _templates(binary: bool) -> Environment:
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    templates.filters |= {
        "count": "{:,}".format,
        "moment": moment,
        "rough": rough,
        "rough_range": rough_range,
        "or_blank": lambda value, layout: "" if value is None else format(value, layout),
        "figure": lambda value: figure(value, binary),
        "with_range": lambda effect, binary=binary: with_range(effect, binary),
    }
    return templates


def _scale(record: RunRecord) -> float:
    return 100 if record.binary_outcome else 1


def _largest_weights(
    messages: list[str], features: list[Feature], weights: list[list[float]]
) -> dict[str, list[tuple[str, float]]]:
    """Empty for a learner that has no weights."""
    names = [feature.name for feature in features]
    return {
        message: _largest(dict(zip(names, row, strict=True))) for message, row in zip(messages, weights, strict=False)
    }


def _largest(values: dict[str, float]) -> list[tuple[str, float]]:
    return sorted(values.items(), key=lambda item: -abs(item[1]))[:FEATURES_SHOWN]


def _recorded(leaks: dict[str, list[str]] | None) -> set[str]:
    """The people's columns that are used only as they were before each send."""
    return {*leaks["recorded"], *leaks["partly"]} if leaks else set()
