"""What a task does: run one step, and tell Airflow how that went."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.hitl import request_input
from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from liftline.dags import FOLDER_KEY
from liftline.dags.connections import from_airflow
from liftline.dags.text import as_identifier, as_markdown, run_note
from liftline.pipelines.core.credentials import LOOKUP
from liftline.pipelines.errors import InputError, LiftlineError
from liftline.pipelines.report.decision import headline
from liftline.pipelines.report.findings import findings
from liftline.pipelines.runner import approve, decline, run_step, start_run, take_off_opt_outs
from liftline.pipelines.store.history import live_record
from liftline.pipelines.store.record import Intent, RunRecord, read_record
from liftline.pipelines.store.run import Run

PUBLISH, DECLINE = "Publish", "Do not publish"
# A day short of a week, so that an unanswered list is gone before the next one asks.
APPROVAL_TIMEOUT = timedelta(days=6)


def run_task(campaign_file: Path, step: str) -> None:
    with in_task(step) as context:
        run = begin(start_run(campaign_file, *requested(context)), context) if step == "ingest" else open_run(context)
        if step == "publish":
            _publish(run, context)
        else:
            note(context, [])
            run_step(run, step)


@contextmanager
def in_task(step: str) -> Iterator[Any]:
    """Yields Airflow's context. A refusal fails at once. Any other exception is left for Airflow to retry."""
    context: Any = get_current_context()
    outer_lookup = LOOKUP.set(from_airflow)
    try:
        yield context
    except LiftlineError as error:
        note(context, [f"Rejected at {step}: {error}"])
        raise AirflowFailException(str(error)) from None
    finally:
        LOOKUP.reset(outer_lookup)


def announce_removals() -> None:
    """For as long as the live list has any, so that no retry can lose them."""
    context: Any = get_current_context()
    folder = _run_folder(context)
    if folder and (error := read_record(Path(folder)).withdrawal_error):
        raise AirflowFailException(f"Opt-outs could not be taken off the latest list. {error}")
    live = live_record(out := Path(folder).parents[1]) if folder else None
    if not live or not live.counts.get("withdrawn"):
        raise AirflowSkipException("Nobody on the latest list has opted out.")
    _announce(context, out, live)


def requested(context: Any) -> tuple[str, Intent, str, bool]:
    """The as-of, intent, run id and `unattended` with which to start."""
    dag_run, params = context["dag_run"], context["params"]
    # A manual run may have no logical date. Unlike the clock, run_after survives a clear.
    as_of = params["as_of"] or (dag_run.logical_date or dag_run.run_after).isoformat()
    intent: Intent = "backfill" if dag_run.run_type == "backfill" else "publish"
    intent = "draft" if params["do_not_publish"] else intent
    return as_of, intent, as_identifier(dag_run.run_id), True


def begin(run: Run, context: Any) -> Run:
    context["ti"].xcom_push(FOLDER_KEY, str(run.dir))
    take_off_opt_outs(run)
    return run


def open_run(context: Any) -> Run:
    return Run.open(shared_folder(_run_folder(context), "ingest"))


def shared_folder(folder: str | None, first_task: str) -> Path:
    if not folder or not Path(folder).is_dir():
        raise InputError(
            f"This worker cannot find the run's folder. Share out/ between workers, and clear '{first_task}'."
        )
    return Path(folder)


def _run_folder(context: Any) -> str | None:
    """From the `ingest` of this task's own campaign. In a programme, that is the one in its group."""
    group, dot, _ = context["ti"].task_id.rpartition(".")
    folder: str | None = context["ti"].xcom_pull(task_ids=f"{group}{dot}ingest", key=FOLDER_KEY)
    return folder


def _publish(run: Run, context: Any) -> None:
    # Airflow calls the task again from the top once a person has answered, perhaps from the CLI meanwhile.
    is_approved = run.record.status == "published" and run.record.approved_by
    if not is_approved and run.record.status != "awaiting_approval":
        run_step(run, "publish")
    hand_over(run, context, lambda: findings(run.record))


def hand_over(run: Run, context: Any, summary: Callable[[], list[str]]) -> None:
    """Asks for approval if the list needs it, and updates the asset if it is out. `summary` gives the run's note."""
    if run.record.status == "awaiting_approval":
        note(context, summary())
        _ask(run)
    record, live = run.record, live_record(run.out)
    if record.status == "published" and live and live.run_id != record.run_id:
        how = f"{record.approved_by} approved this list" if record.approved_by else "This list was published"
        raise AirflowSkipException(f"{how}, and another has since replaced it.")
    note(context, summary())
    # A skipped task updates no asset, and stands out from a green one.
    if record.status != "published":
        raise AirflowSkipException(f"{headline(record)}. {record.reason}")
    if record.valid_until and record.valid_until <= datetime.now(UTC):
        raise AirflowSkipException("The list has expired since it was published.")
    _announce(context, run.out, record)


def _announce(context: Any, out: Path, record: RunRecord) -> None:
    context["outlet_events"][context["outlets"][0]].extra = {
        "folder": str((out / "latest").absolute()),
        **record.model_dump(mode="json", include={"run_id", "targets", "targets_sha256", "valid_until"}),
    }


def _ask(run: Run) -> None:
    answer = request_input(
        subject=f"{run.campaign.name}: publish a list of {run.record.targets:,} people?",
        body=as_markdown(findings(run.record)),
        options=[PUBLISH, DECLINE],
        defaults=DECLINE,
        timeout=APPROVAL_TIMEOUT,
        key=run.record.targets_sha256,
    )
    person = answer["responded_by_user"]
    if person and answer["chosen_options"] == [PUBLISH]:
        approve(run, person["name"])
    else:
        decline(run, f"{person['name']} declined the list." if person else "Nobody approved the list in time.")


def note(context: Any, paragraphs: list[str]) -> None:
    context["ti"].update_dagrun_note(run_note(paragraphs, context["dag_run"].note))
