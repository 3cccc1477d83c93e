"""An Airflow plugin that shows a run's report in a tab, to people who may see that run."""

from pathlib import Path
from urllib.parse import urlsplit

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.configuration import conf
from airflow.models.xcom import XComModel
from airflow.plugins_manager import AirflowPlugin, ExternalViewDict, FastAPIAppDict
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI
from fastapi.responses import HTMLResponse

from liftline.dags import FOLDER_KEY

NOT_YET = "<body style='font: 16px system-ui; background: #fff'><p>No report yet. It is written when the run ends."
# The page is served from Airflow's own origin, so it may run and fetch nothing.
HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'", "Cache-Control": "no-store"}

app = FastAPI(openapi_url=None)


@app.get("/report/{dag_id}/{run_id:path}", dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.RUN))])
def report(dag_id: str, run_id: str) -> HTMLResponse:
    with create_session() as session:
        query = XComModel.get_many(run_id=run_id, dag_ids=dag_id, task_ids=["ingest", "start"], key=FOLDER_KEY)
        pushed = session.scalars(query).first()
        page = Path(XComModel.deserialize_value(pushed)) / "report.html" if pushed else None
    if not page or not page.is_file():
        return HTMLResponse(NOT_YET, 404, HEADERS)
    return HTMLResponse(page.read_bytes(), headers=HEADERS)


BASE_PATH = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")
APPS: list[FastAPIAppDict] = [{"app": app, "url_prefix": "/liftline", "name": "Liftline"}]
TABS: list[ExternalViewDict] = [
    {
        "name": "Report",
        "href": BASE_PATH + "/liftline/report/{DAG_ID}/{RUN_ID}",
        "destination": "dag_run",
        "url_route": "liftline-report",
        "applies_to": {"dag.tags.name": ["liftline"]},
    }
]


class ReportTab(AirflowPlugin):
    name = "liftline"
    fastapi_apps = APPS
    external_views = TABS
