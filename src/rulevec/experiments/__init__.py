"""The experiments of the paper, one in each file, measured through the public API alone."""
