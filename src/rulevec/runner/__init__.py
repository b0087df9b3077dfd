"""Getting a whole task set done: in groups, within memory and time, here or on a cluster."""
