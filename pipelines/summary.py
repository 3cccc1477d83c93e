"""Results as a few lines for the terminal."""

from typing import Any

from liftline.models.estimate import Interval
from liftline.pipelines.run import Run
from liftline.pipelines.wording import moment, with_range


def of_run(run: Run) -> str:
    """The reason for a rejected run is left out: it goes to stderr."""
    record, lines = run.record, []
    if record.status not in ("rejected", "failed"):
        lines += [f"{record.status.capitalize()}. {record.reason}", *record.notes]
        lines += [f"Left out: {sentence}" for sentence in record.arms_left_out.values()]
        lines += [f"Wave '{wave.wave}' is left out. {wave.note}" for wave in record.waves if not wave.used]
        lines += _effects(record.effects, record.binary_outcome)
    if record.qini:
        proven = "proven" if record.ranking_proven else "not proven"
        lines.append(f"Qini: {with_range(record.qini, record.binary_outcome)}, so the ranking is {proven}")
    if record.valid_until:
        folder = run.out / "latest" if record.status == "published" else run.dir
        lines.append(f"Targets: {record.targets:,} of {record.counts['audience']:,} people")
        lines.append(f"List: {folder / 'targets.csv'}, valid until {moment(record.valid_until)}")
    return "\n".join([*lines, f"Report: {run.dir / 'report.html'}\n"])


def of_metrics(metrics: dict[str, Any]) -> str:
    binary = metrics["binary_outcome"]
    lines = [f"Rows: {metrics['rows']:,}"]
    if metrics["rows_left_out"]:
        lines.append(f"Left out, with no outcome or no chance of another arm: {metrics['rows_left_out']:,}")
    lines += _effects({arm: Interval(**effect) for arm, effect in metrics["effects"].items()}, binary)
    for key, name in (("qini", "Qini"), ("auuc", "AUUC")):
        lines.append(f"{name}: {with_range(Interval(**metrics[key]), binary)}")
        if metrics[f"{key}_normalised"] is not None:
            lines.append(f"Normalised {name}: {metrics[f'{key}_normalised']:.6f}")
    return "\n".join(lines)


def _effects(effects: dict[str, Interval], binary: bool) -> list[str]:
    return [f"Effect of '{arm}': {with_range(effect, binary)}" for arm, effect in effects.items()]
