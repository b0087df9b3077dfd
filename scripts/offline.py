"""Make a folder from which Kaggle or Colab installs rulevec without the internet.

    python scripts/offline.py [--model M] [--out DIR]

It holds the wheels of rulevec and of its small dependencies, and the model. torch and the other
large packages are in those images already.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import rulevec

ROOT = Path(__file__).parents[1]
PURE = ("arckit", "docstring_parser", "drawsvg", "platformdirs", "pooch", "typeguard", "tyro")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="as for rulevec solve; by default the bundled one")
    parser.add_argument("--out", type=Path, default=ROOT / "dist" / "offline")
    arguments = parser.parse_args()
    try:
        rulevec.save_model(
            rulevec.load_model(arguments.model, device="cpu"), arguments.out / "model"
        )
    except rulevec.RulevecError as error:
        parser.error(str(error))
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps"]
    where = ["--constraint", ROOT / "constraints.txt", "--wheel-dir", arguments.out / "wheels"]
    subprocess.run([*pip, *where, ROOT, *PURE], check=True)
    print(f"Wrote {arguments.out}. Install from it with:")
    print(f"  pip install --no-index --find-links {arguments.out / 'wheels'} rulevec")


if __name__ == "__main__":
    main()
