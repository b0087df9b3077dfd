"""Timing each kind of work beside the official computation and the device's limit."""
