"""Finds the campaign files in a folder, and gives each a DAG. Those of a programme share its DAG."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowFailException

from liftline.dags.campaign import campaign_dag
from liftline.dags.notes import write_note
from liftline.dags.outline import BrokenFile, Outline, members_of, outline_of, read_keys
from liftline.dags.programme import programme_dag
from liftline.dags.text import as_identifier, as_markdown, printable

CAMPAIGN_KEYS = {"name", "experiment", "outcome", "campaigns"}


def campaign_dags(folder: Path | str, command: Sequence[Path | str] | Path | str | None = None) -> dict[str, DAG]:
    """By DAG id. Looks in `folder` and its immediate subfolders.

    `command` is the program that starts Liftline on a worker, with any arguments. By default that is the Liftline in
    Airflow's own environment. Parsing never runs it.
    """
    folder = Path(folder).absolute()
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder. Name the folder that holds the campaign files.")
    program = list(map(str, [command] if isinstance(command, Path | str) else command or []))
    outlines, members, problems = _read_folder(folder)
    dags, uses = [], Counter(outline.name for outline in outlines.values())
    for path, outline in outlines.items():
        try:
            if uses[outline.name] > 1:
                raise BrokenFile(f"Another campaign file is also named '{outline.name}'. Give each its own name.")
            if outline.members:
                dag = programme_dag(outline, outlines, program)
            elif path in members:
                continue
            else:
                dag = campaign_dag(outline, program)
            # Or Airflow would, and blame the file that called this function.
            dag.validate()
            dags.append(dag)
        except Exception as error:
            problems[path] = _problem(path, error)
    dags += [_broken_dag(printable(str(path.relative_to(folder))), problem) for path, problem in problems.items()]
    return {dag.dag_id: dag for dag in dags}


def _read_folder(folder: Path) -> tuple[dict[Path, Outline], set[Path], dict[Path, str]]:
    """The files that could be read, those that a programme names, and what is wrong with the rest."""
    outlines, members, problems = {}, set[Path](), {}
    for path in sorted(path for pattern in ("[!.]*.y*ml", "[!.]*/[!.]*.y*ml") for path in folder.glob(pattern)):
        try:
            if not CAMPAIGN_KEYS.isdisjoint(keys := read_keys(path)):
                members |= set(members_of(path, keys)) - {path}
                outlines[path] = outline_of(path, keys)
        # Whatever is wrong with one file, the other campaigns must keep their DAGs.
        except Exception as error:
            problems[path] = _problem(path, error)
    return outlines, members, problems


def _problem(path: Path, error: Exception) -> str:
    problem = str(error) if isinstance(error, BrokenFile) else f"{type(error).__name__}: {error}"
    return printable(problem if str(path) in problem else f"{path}: {problem}")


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
        write_note(context, [problem])
        raise AirflowFailException(problem)

    read_campaign_file()
    return dag
