"""What tasks leave on the run's page: its note and its report."""

from typing import Any

import airflow
from airflow.listeners import hookimpl
from airflow.sdk._shared.secrets_masker import redact
from airflow.sdk.bases.xcom import BaseXCom
from packaging.version import Version

from liftline.dags.text import printable, run_note

IS_BEFORE_3_4 = Version(airflow.__version__).release < (3, 4)
NOTE_KEY, REPORT_KEY = "liftline_note", "liftline_report"


def masked(text: str) -> str:
    """Airflow masks the secrets of connections in logs only."""
    return printable(str(redact(text)))


def write_note(context: Any, paragraphs: list[str]) -> None:
    """With no paragraphs, only what people wrote stays."""
    paragraphs = list(map(masked, paragraphs))
    if not IS_BEFORE_3_4:
        context["ti"].update_dagrun_note(run_note(paragraphs, context["dag_run"].note))
    elif paragraphs:
        _push(context["ti"], NOTE_KEY, paragraphs)


def write_report(context: Any, page: str) -> None:
    _push(context["ti"], REPORT_KEY, printable(page))


def _push(ti: Any, key: str, value: object) -> None:
    """Into Airflow's database. A custom XCom backend would leave a reference there, which only workers can follow."""
    BaseXCom.set(key, {"value": value}, dag_id=ti.dag_id, task_id=ti.task_id, run_id=ti.run_id)


def newest_xcom(session: Any, dag_id: str, run_id: str, key: str) -> object:
    """What any task of the run last pushed. For the API server and the scheduler, which can read the database."""
    from airflow.models.xcom import XComModel

    row = (
        session.scalars(XComModel.get_many(run_id=run_id, dag_ids=dag_id, key=key, limit=1)).first() if run_id else None
    )
    return row.value.get("value") if row and isinstance(row.value, dict) else None


class NoteListener:
    """Before Airflow 3.4 a task cannot write the note. The scheduler does, when the run ends."""

    @hookimpl
    def on_dag_run_success(self, dag_run: Any, msg: str) -> None:
        _copy_note(dag_run)

    @hookimpl
    def on_dag_run_failed(self, dag_run: Any, msg: str) -> None:
        _copy_note(dag_run)


def _copy_note(dag_run: Any) -> None:
    from sqlalchemy.orm import object_session

    if dag_run.dag_id.startswith("liftline_") and (session := object_session(dag_run)):
        paragraphs = newest_xcom(session, dag_run.dag_id, dag_run.run_id, NOTE_KEY)
        if isinstance(paragraphs, list):
            dag_run.note = run_note(paragraphs, dag_run.note)
