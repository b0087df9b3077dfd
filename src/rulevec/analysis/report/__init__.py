"""All that the HTML report shows, as plain data."""
