"""An Airflow plugin that shows a run's report in a tab, to people who may see that run."""

from typing import Any
from urllib.parse import urlsplit

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI
from fastapi.responses import HTMLResponse

from liftline.dags.notes import IS_BEFORE_3_4, REPORT_KEY, NoteListener, newest_xcom

NOT_YET = "<body style='font: 16px system-ui; background: #fff'><p>No report yet. Liftline writes one when a run ends."
# The page is served from Airflow's own origin, so it may run, fetch and submit nothing.
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; sandbox",
    "Cache-Control": "no-store",
}

app = FastAPI(openapi_url=None)


@app.get("/report/{dag_id}/{run_id:path}", dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.RUN))])
def report(dag_id: str, run_id: str) -> HTMLResponse:
    """The page itself is in the run's XCom, so this server reads no file and needs no access to `out`."""
    with create_session() as session:
        page = newest_xcom(session, dag_id, run_id, REPORT_KEY)
    if not isinstance(page, str):
        return HTMLResponse(NOT_YET, 404, HEADERS)
    return HTMLResponse(page, headers=HEADERS)


BASE_PATH = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")
APPS: list[Any] = [{"app": app, "url_prefix": "/liftline", "name": "Liftline"}]
TABS: list[Any] = [
    {
        "name": "Report",
        "href": BASE_PATH + "/liftline/report/{DAG_ID}/{RUN_ID}",
        "destination": "dag_run",
        "url_route": "liftline-report",
        # Ignored before Airflow 3.4, where every DAG gets the tab.
        "applies_to": {"dag.tags.name": ["liftline"]},
    }
]


class ReportTab(AirflowPlugin):
    name = "liftline"
    fastapi_apps = APPS
    external_views = TABS
    listeners = [NoteListener()] if IS_BEFORE_3_4 else []
