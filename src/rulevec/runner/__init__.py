"""One loop over a task set, for any job: workers, failures, locks, progress and the deadline."""
