"""Test-time training. Begin reading at `methods.py`; docs/code.md goes through it with you."""
