"""Finds the campaign files in a folder, and gives each a DAG. Those of a programme share its DAG."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowFailException

from liftline.dags.campaign import campaign_dag
from liftline.dags.programme import programme_dag
from liftline.dags.text import as_identifier, as_markdown, run_note
from liftline.pipelines.config.campaign import Campaign, load_campaign, read_yaml
from liftline.pipelines.config.programme import Programme, is_programme, keys_of, load_programme, named_campaigns
from liftline.pipelines.errors import InputError

CAMPAIGN_KEYS = {"name", "experiment", "outcome", "campaigns"}


def campaign_dags(folder: Path | str) -> dict[str, DAG]:
    """By DAG id. Looks in `folder` and its immediate subfolders."""
    folder = Path(folder).absolute()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the folder that holds the campaign files.")
    campaigns: dict[Path, Campaign | Programme] = {}
    problems: dict[Path, str] = {}
    members: set[Path] = set()
    for path in sorted(path for pattern in ("[!.]*.y*ml", "[!.]*/[!.]*.y*ml") for path in folder.glob(pattern)):
        try:
            members |= {path.parent / file for file in named_campaigns(keys_of(path))} - {path}
            campaigns[path] = load_programme(path) if is_programme(path) else load_campaign(path)
        # Whatever is wrong with one file, the other campaigns must keep their DAGs.
        except Exception as error:
            if _meant_as_campaign(path):
                problems[path] = _problem(path, error)

    dags, uses = [], Counter(campaign.name for campaign in campaigns.values())
    for path, campaign in campaigns.items():
        try:
            if uses[campaign.name] > 1:
                raise InputError(f"Another campaign file is also named '{campaign.name}'. Give each its own name.")
            if isinstance(campaign, Programme):
                dag = programme_dag(path, campaign)
            elif path in members:
                continue
            else:
                dag = campaign_dag(path, campaign)
            # Or Airflow would, and blame the file that called this function.
            dag.validate()
            dags.append(dag)
        except Exception as error:
            problems[path] = _problem(path, error)
    dags += [_broken_dag(_printable(str(path.relative_to(folder))), problem) for path, problem in problems.items()]
    return {dag.dag_id: dag for dag in dags}


def _problem(path: Path, error: Exception) -> str:
    problem = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return _printable(problem if str(path) in problem else f"{path}: {problem}")


def _printable(text: str) -> str:
    """Airflow's database takes neither a null character nor a file name that is not UTF-8."""
    return text.replace("\0", "").encode(errors="replace").decode()


def _meant_as_campaign(path: Path) -> bool:
    try:
        contents = read_yaml(path)
    except Exception:
        return True
    return not isinstance(contents, dict) or not CAMPAIGN_KEYS.isdisjoint(contents)


def _broken_dag(file: str, problem: str) -> DAG:
    """An import error would take every campaign off its schedule. This DAG turns red alone."""
    dag = DAG(
        f"liftline_broken_{as_identifier(file)}",
        dag_display_name=f"BROKEN: {file}",
        description=problem[:1900],
        doc_md=as_markdown([problem]),
        schedule="@daily",
        start_date=datetime(2000, 1, 1, tzinfo=UTC),
        catchup=False,
        is_paused_upon_creation=False,
        tags={"liftline", "broken"},
    )

    @task(dag=dag, retries=0)
    def read_campaign_file(**context: Any) -> None:
        context["ti"].update_dagrun_note(run_note([problem]))
        raise AirflowFailException(problem)

    read_campaign_file()
    return dag
