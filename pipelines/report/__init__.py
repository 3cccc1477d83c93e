"""report.html: one page that needs no network, for every run however it ended."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from liftline.pipelines.catalog import Feature
from liftline.pipelines.files import write_text
from liftline.pipelines.report.charts import curve_chart, decile_chart
from liftline.pipelines.run import Run
from liftline.pipelines.summary import headline
from liftline.pipelines.wording import figure, moment, with_range

GAPS_SHOWN = 15


def write_report(run: Run, folder: Path) -> None:
    record, binary = run.record, run.record.binary_outcome
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    templates.filters |= {
        "count": "{:,}".format,
        "moment": moment,
        "figure": lambda value: figure(value, binary),
        "with_range": lambda effect: with_range(effect, binary),
    }
    # Details left by an earlier attempt at a later step say nothing about a run that then stopped.
    evaluation = run.details("evaluation") if record.status not in ("rejected", "failed") else None
    scale = 100 if binary else 1
    features = [Feature(**feature) for feature in run.details("features") or []]
    page = templates.get_template("report.html.jinja").render(
        run=record,
        headline=headline(record),
        evaluation=evaluation,
        unit="percentage points" if binary else "outcome per person",
        charts=evaluation
        and {
            "qini": curve_chart(evaluation["curve"], "qini", scale),
            "gain": curve_chart(evaluation["curve"], "gain", scale),
            "deciles": decile_chart(evaluation["deciles"], scale),
        },
        gaps=sorted((run.details("balance") or {}).items(), key=lambda gap: -abs(gap[1]))[:GAPS_SHOWN],
        features=features,
        undated=sorted({feature.origin for feature in features if feature.is_undated}),
    )
    write_text(folder / "report.html", page)
