"""Every optimizer and schedule, and the step that drives them."""
