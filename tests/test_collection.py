import subprocess
import sys
from pathlib import Path

ABSENT = ("arckit", "dask", "distributed", "hypothesis", "nbclient", "playwright", "pooch", "tyro")


def test_the_tests_for_a_real_gpu_need_none_of_the_packages_that_a_rented_one_lacks():
    start = f"import sys, pytest; sys.modules.update(dict.fromkeys({ABSENT})); exit(pytest.main())"
    options = ["tests", "-m", "cuda", "-q", "--collect-only", "--disable-plugin-autoload"]
    done = subprocess.run(
        [sys.executable, "-c", start, *options],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    for name in ("test_real_gpu.py", "test_backbone.py", "test_parity.py"):
        assert f"{name}::" in done.stdout
