"""The DAG of a programme: a group of tasks for each campaign, and between scoring and publishing one for them all."""

from collections.abc import Sequence
from pathlib import Path

from airflow.sdk import DAG, TaskGroup

from liftline.dags.campaign import add_steps, new_dag
from liftline.dags.operators import StepOperator
from liftline.dags.outline import Outline
from liftline.dags.text import as_identifier


def programme_dag(programme: Outline, outlines: dict[Path, Outline], command: Sequence[str]) -> DAG:
    """`outlines` lacks the campaign files that could not be read. Their `ingest` will say why."""
    zone = next((outlines[member].timezone for member in programme.members if member in outlines), "UTC")
    file, groups = str(programme.file), {"start", "allot"}
    with new_dag(programme, f"From the campaigns of {programme.file.name} to their target lists", zone) as dag:
        start = StepOperator(action="start", file=file, command=command)
        # Whatever became of any one campaign.
        allot = StepOperator(action="allot", file=file, command=command, start=start, trigger_rule="all_done")
        for member in programme.members:
            campaign = outlines.get(member)
            # A group's id may hold no dot, and must not be that of a task or another group.
            name = campaign.name if campaign and "." not in campaign.name and campaign.name not in groups else None
            groups.add(group := name or as_identifier(member.name))
            with TaskGroup(group):
                ingest, score, publish = add_steps(
                    campaign, file=file, command=command, member=member.name, start=start
                )
            start >> ingest
            score >> allot >> publish
    return dag
