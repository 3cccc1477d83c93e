"""The tasks: each has the command do one thing, and tells Airflow how that went."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from airflow.providers.standard.operators.hitl import HITLOperator
from airflow.sdk import BaseOperator, Connection
from airflow.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowNotFoundException,
    AirflowSkipException,
)
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import CreateHITLDetailPayload

from liftline.dags.command import Command
from liftline.dags.notes import IS_BEFORE_3_4, masked, write_note, write_report
from liftline.dags.protocol import Message, Request, Result
from liftline.dags.text import as_identifier, as_markdown

# XComs: the address of the task's run, and the list that a person is asked about.
RUN_KEY, QUESTION_KEY = "run", "question"
PUBLISH, DECLINE = "Publish", "Do not publish"
RAISED = {"skipped": AirflowSkipException, "refused": AirflowFailException, "failed": AirflowException}
STALE_REQUEST = (
    "The list has changed since this task first asked for approval, and before 3.4 Airflow would show the first "
    "request again. Read the Report tab and use `liftline approve`, or trigger a new run."
)


class StepOperator(BaseOperator):
    """Goes on with the run of the task that it comes `after`. In a programme, `start` has the programme's run.

    It has no template fields, so that no name or path is rendered as Jinja.
    """

    def __init__(
        self,
        *,
        action: str,
        file: str,
        command: Sequence[str],
        member: str | None = None,
        after: BaseOperator | None = None,
        start: BaseOperator | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("task_id", action)
        super().__init__(**kwargs)
        self.action, self.file, self.command, self.member = action, file, command, member
        self.run_from = after.task_id if after else None
        self.programme_run_from = start.task_id if start else None
        self._running: Command | None = None
        if after:
            after >> self

    def execute(self, context: Any) -> None:
        # How an earlier try ended no longer holds. These two kinds of task run beside others, whose note may.
        if not self.member and self.action != "announce_removals":
            write_note(context, [])
        self.conclude(context, self.call(context, self._run_so_far(context["ti"])))

    def _run_so_far(self, ti: Any) -> str | None:
        """A first task gets an earlier DAG run's, by which Liftline can tell on an empty machine that `out` moved."""
        address: str | None = ti.xcom_pull(
            self.run_from or self.task_id, key=RUN_KEY, include_prior_dates=not self.run_from, map_indexes=-1
        )
        return address

    def on_kill(self) -> None:
        if self._running:
            self._running.cancel()

    def call(self, context: Any, run: str | None, answer: Message | None = None) -> Result:
        ti, dag_run, params = context["ti"], context["dag_run"], context["params"]
        is_backfill = dag_run.run_type == "backfill"
        request = Request(
            file=self.file,
            action=self.action,
            member=self.member,
            run_id=as_identifier(dag_run.run_id),
            # A manual run may have no logical date. Unlike the clock, run_after survives a clear.
            as_of=params["as_of"] or (dag_run.logical_date or dag_run.run_after).isoformat(),
            intent="draft" if params["do_not_publish"] else "backfill" if is_backfill else "publish",
            run=run,
            programme_run=self.programme_run_from and ti.xcom_pull(self.programme_run_from, key=RUN_KEY),
            answer=answer,
        )
        self._running = Command(self.command)
        result = self._running.run(request, _connection, lambda address: ti.xcom_push(RUN_KEY, address))
        has_stopped = result.ending in ("refused", "failed")
        if result.report:
            # Only an error could quote a secret, and masking a short one might damage a sound page.
            write_report(context, masked(result.report) if has_stopped else result.report)
        if has_stopped:
            self.note_stop(context, result)
        elif result.note:
            write_note(context, result.note)
        return result

    def note_stop(self, context: Any, result: Result) -> None:
        how = "Rejected" if result.ending == "refused" else "Failed"
        if self.action != "announce_removals":
            write_note(context, [f"{how} at {self.task_id}: {result.reason}", *result.note])

    def conclude(self, context: Any, result: Result) -> None:
        # A skipped task updates no asset, and stands out from a green one.
        if result.ending in RAISED:
            raise RAISED[result.ending](masked(result.reason))
        if result.event and self.outlets:
            context["outlet_events"][self.outlets[0]].extra = result.event


class PublishOperator(StepOperator, HITLOperator):
    """Waits under Required Actions if the list needs approval, and holds no worker meanwhile."""

    template_fields = ()

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(subject="Publish the list?", options=[PUBLISH, DECLINE], defaults=DECLINE, **kwargs)

    def conclude(self, context: Any, result: Result) -> None:
        if not (question := result.question):
            super().conclude(context, result)
            return
        self.subject, self.body = question["subject"], as_markdown(question["paragraphs"])
        self.response_timeout = timedelta(seconds=question["seconds"])
        if IS_BEFORE_3_4 and self._shows_an_earlier_request(context):
            write_note(context, [STALE_REQUEST, *result.note])
            raise AirflowFailException(STALE_REQUEST)
        context["ti"].xcom_push(QUESTION_KEY, question["key"])
        HITLOperator.execute(self, context)

    def execute_complete(self, context: Any, event: dict[str, Any]) -> None:
        response = super().execute_complete(context, event)
        person = response["responded_by_user"]
        answer = {
            "key": context["ti"].xcom_pull(self.task_id, key=QUESTION_KEY),
            "approved": bool(person) and response["chosen_options"] == [PUBLISH],
            "by": person["name"] if person else None,
        }
        self.conclude(context, self.call(context, context["ti"].xcom_pull(self.task_id, key=RUN_KEY), answer))

    def _shows_an_earlier_request(self, context: Any) -> bool:
        """Nobody may approve one list on the figures of another. Only this call returns what Airflow has stored."""
        request = CreateHITLDetailPayload(
            ti_id=context["ti"].id,
            subject=self.subject,
            body=self.body,
            options=self.options,
            defaults=self.defaults,
            params={},
            assigned_users=[],
        )
        stored: Any = task_runner.SUPERVISOR_COMMS.send(request)
        return (stored.subject, stored.body) != (self.subject, self.body)


def _connection(name: str) -> Message | None:
    """From whichever secrets backend has it, in Airflow's JSON form. Airflow masks its secrets from here on."""
    try:
        found = Connection.get(name)
    except AirflowNotFoundException:
        return None
    fields = {key: getattr(found, key) for key in ("conn_type", "host", "port", "login", "password", "schema")}
    return fields | {"extra": found.extra_dejson}
