"""A step, with what it did in the task's log."""

from collections import Counter

from liftline.pipelines.core.log import log
from liftline.pipelines.core.wording import moment
from liftline.pipelines.report.findings import effect_lines
from liftline.pipelines.runner import run_step
from liftline.pipelines.store.record import RunRecord
from liftline.pipelines.store.run import Run


def logged_step(run: Run, step: str) -> None:
    before = run.record
    log.info("Running %s of %s, in %s", step, before.campaign, run.address)
    run_step(run, step)
    after = run.record
    log.info("Finished %s in %.1f s", step, after.seconds.get(step, 0))
    # The findings follow publish, and say all this.
    if step != "publish":
        for line in (*_what_it_did(step, after), *_what_is_new(before, after)):
            log.info("%s", line)


def _what_it_did(step: str, record: RunRecord) -> list[str]:
    match step:
        case "ingest":
            files = Counter(each.source for each in record.inputs)
            read = [f"Read {source} from {count:,} files or tables" for source, count in files.items() if count > 1]
            return read + [f"Read {each.source} from {each.path}" for each in record.inputs if files[each.source] == 1]
        case "build" if record.as_of:
            return [f"Built the features as of {moment(record.as_of)}"]
        case "validate":
            verdicts = Counter(check.status for check in record.checks)
            return ["Checks: " + ", ".join(f"{count} {status}" for status, count in verdicts.items())]
        case "train" if record.learner:
            return [f"Trained {record.learner}"]
        case "evaluate":
            return [*effect_lines(record.effects, record.binary_outcome), f"The list's rule: {record.rule}"]
    return []


def _what_is_new(before: RunRecord, after: RunRecord) -> list[str]:
    counts = [f"{name} {count:,}" for name, count in after.counts.items() if count and name not in before.counts]
    remarks = [each for each in (*after.notes, *after.doubts) if each not in (*before.notes, *before.doubts)]
    return [f"Counts: {', '.join(counts)}", *remarks] if counts else remarks
