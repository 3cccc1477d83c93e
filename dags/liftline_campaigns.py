"""An Airflow DAG for each campaign file in the folder that LIFTLINE_CAMPAIGNS names."""

import os

from liftline.dags.discovery import campaign_dags

globals().update(campaign_dags(os.environ["LIFTLINE_CAMPAIGNS"]))
