"""The steps of a run. Each reads and writes the run's folder and can be repeated."""
