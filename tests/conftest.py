import gc
import json
import os
import threading
import time
from contextlib import suppress
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest
import torch
from helpers import random_model

import rulevec
from rulevec.optim import Optimizing

# UMAP would compile for minutes to save seconds on these few points.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")

# Every x86 processor then computes in float32. engine/test_processor.py covers the other ways.
os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")

# Walking the objects of so many imported modules would take a tenth of the tests' time.
gc.set_threshold(100_000)

with suppress(ImportError):  # the tests for a real GPU run without it
    from hypothesis import settings

    settings.register_profile(
        "seeded", derandomize=True, max_examples=60, deadline=None, database=None
    )
    settings.load_profile("seeded")


def pytest_ignore_collect(collection_path, config):
    """`-m cuda` imports no other test, as a rented machine may lack what those need."""
    if config.option.markexpr == "cuda" and collection_path.suffix == ".py":
        is_test = collection_path.name.startswith("test_")
        return not (is_test and "mark.cuda" in collection_path.read_text(encoding="utf-8"))
    return None


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("experiments", "simulated"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def tiny():
    return random_model()


@pytest.fixture(scope="session")
def bundled():
    return rulevec.load_model(device="cpu")


@pytest.fixture(scope="session")
def untaught():
    """The bundled model that lacks the elementary rules, for tests of what a model cannot do."""
    return rulevec.load_model("arc1-10m", device="cpu")


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """No test reads or writes the user's own cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("RULEVEC_CACHE", str(folder))
    return folder


@pytest.fixture
def step_clock(monkeypatch):
    """Makes a minute last 20 steps of training. It lists each step's share of the peak rate."""
    shares, scale_rates = [], Optimizing.scale_rates

    def counted(self, share):
        shares.append(share)
        scale_rates(self, share)

    monkeypatch.setattr(Optimizing, "scale_rates", counted)
    monkeypatch.setattr(time, "monotonic", lambda: 3.0 * len(shares))
    return shares


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    """A web server on loopback for the files in its `folder`."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    folder = tmp_path_factory.mktemp("served")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(folder=folder, url=f"http://127.0.0.1:{running.server_port}")
        running.shutdown()


@pytest.fixture
def cli(capsys):
    main = pytest.importorskip("rulevec.cli.main", exc_type=ImportError).main

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def cli_json(cli):
    def call(*arguments):
        status, out, err = cli(*arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    return call
