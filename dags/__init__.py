"""Airflow DAGs that call the pipeline steps."""

# The XCom in which the ingest task leaves the path of its run.
FOLDER_KEY = "run_folder"
