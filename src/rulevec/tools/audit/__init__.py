"""Was a task's rule found, and is the task sound? `explain` for one, and `audit` for a set."""
