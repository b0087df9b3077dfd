import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

HERE = Path(__file__).parent

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("g++"),
    reason="the simulated device needs Linux and g++",
)


def test_the_scenarios_pass_on_a_simulated_device(tmp_path):
    root, guard = Path(torch.__file__).parent, tmp_path / "guard.so"
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{root}/include", f"-Wl,-rpath,{root}/lib"]
    libraries = [f"-L{root}/lib", "-lc10", "-ltorch_cpu"]
    subprocess.run(["g++", *flags, HERE / "guard.cpp", *libraries, "-o", guard], check=True)
    start = (
        f"import ctypes; guard = ctypes.CDLL({str(guard)!r}, {os.RTLD_GLOBAL}); "
        "import pytest, torch; guard.register_guard(); exit(pytest.main())"
    )
    arguments = [HERE / "scenarios.py", "-q", f"--basetemp={tmp_path}/scenarios"]
    command, hidden = [sys.executable, "-c", start, *arguments], {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=os.environ | hidden, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
