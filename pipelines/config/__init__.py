"""The campaign file as typed models. Importing this loads no data or ML library."""
