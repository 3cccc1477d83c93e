"""Airflow DAGs that call the pipeline steps."""
