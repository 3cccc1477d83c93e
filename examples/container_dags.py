"""Airflow DAGs that run each task in a container of its own. Copy this into your DAG folder.

Build the image with `docker build --target liftline --tag liftline .` The campaigns need `out: s3://...`, since
nothing that a container writes is kept.
"""

import os

from liftline.dags.discovery import campaign_dags

CAMPAIGNS = os.environ["LIFTLINE_CAMPAIGNS"]
# Requests and connections travel on standard input. Its end stops the container, even if the task is killed.
DOCKER_RUN = ["docker", "run", "--interactive", "--rm", "--init", "--volume", f"{CAMPAIGNS}:{CAMPAIGNS}:ro"]

globals().update(campaign_dags(CAMPAIGNS, command=[*DOCKER_RUN, "liftline:latest", "liftline"]))
