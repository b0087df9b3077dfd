"""Training a backbone and its task table."""
