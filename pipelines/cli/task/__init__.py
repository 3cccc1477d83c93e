"""`liftline task`, through which the DAGs do everything. `liftline.dags.protocol` has the messages."""
