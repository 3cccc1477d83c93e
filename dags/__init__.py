"""Airflow DAGs that run each step through the `liftline` command. They need nothing but Airflow, on Python 3.12."""

# The same as Liftline's own.
__version__ = "0.1.0"
