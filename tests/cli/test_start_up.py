import subprocess
import sys


def test_solve_imports_nothing_slow_that_it_does_not_need():
    steps = ["--embed-steps=1", "--backbone-steps=1", "--views=1", "--device=cpu"]
    command = ["-X", "importtime", "-m", "rulevec", "solve", "arc1/train:67a3c6ac", *steps]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "torch" in imported
    # Of SciPy it needs ndimage, to say how alike the neighbours look.
    assert not imported & {"scipy.stats", "scipy.optimize", "scipy.sparse"}
    assert not imported & {"sympy", "sklearn", "matplotlib", "torch._dynamo"}
