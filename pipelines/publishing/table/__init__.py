"""`publish.table`: the latest list as rows of a table. `syncing` decides what is written, and the rest how."""
