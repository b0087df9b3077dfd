"""Grids, tasks and variants, and the files and named sets that they come from."""
