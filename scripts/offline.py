"""Make a folder from which Kaggle or Colab installs rulevec without the internet.

It holds the wheels of rulevec and of its small dependencies, and the model. torch and the other
large packages are in those images already.
"""

from pathlib import Path

import tyro
from rental import ROOT, fetch_wheels

import rulevec


def main(model: str | None = None, out: Path = ROOT / "dist" / "offline") -> None:
    rulevec.save_model(rulevec.load_model(model, device="cpu"), out / "model")
    fetch_wheels(out / "wheels", ROOT)
    print(f"Wrote {out}. Install from it with:")
    print(f"  pip install --no-index --find-links {out / 'wheels'} rulevec")


if __name__ == "__main__":
    tyro.cli(main)
