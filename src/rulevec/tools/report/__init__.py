"""One HTML page: its data, and in `page/` its markup and scripts."""
