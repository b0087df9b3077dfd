"""The VARC backbone, its canvas, and the files that hold its weights."""
