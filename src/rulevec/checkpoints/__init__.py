"""Models on disk: our folders, VARC's files, and the Hugging Face Hub."""

from pathlib import Path

BUNDLED = Path(__file__).parents[1] / "model" / "default"
