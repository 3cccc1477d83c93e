"""Campaign files, sources, the steps of a run and the command line."""
