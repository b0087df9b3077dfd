"""Test-time training and prediction. The method itself is in `methods`."""
