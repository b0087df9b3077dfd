"""Which known rules does a task resemble? The library of public tasks, and the search in it."""
