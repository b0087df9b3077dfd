"""Real worker processes, on loopback."""

import logging
import os
import signal

import pytest
from helpers import files_of, mirror_task

import rulevec
from rulevec.ttt.methods import Fitter

distributed = pytest.importorskip("distributed")

TASKS = [mirror_task(f"t{seed}", seed) for seed in range(8)]
SETTINGS = {"embed_steps": 3, "backbone_steps": 20, "views": 3}


def same(one, other):
    for id, result in one.results.items():
        assert result.vectors == pytest.approx(other.results[id].vectors, abs=1e-4)
        for stage, curve in result.losses.items():
            assert curve == pytest.approx(other.results[id].losses[stage], rel=1e-3)
    return one.submission() == other.submission() and list(one.results) == list(other.results)


def test_local_workers_give_the_result_of_one_process_and_listen_only_on_loopback(tiny, tmp_path):
    import psutil

    listening = set()

    def look(done, total):
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        if done == 1:
            found = (c for process in family for c in process.net_connections())
            listening.update(c.laddr.ip for c in found if c.status == "LISTEN")

    spread = rulevec.solve(tiny, TASKS, workers=2, out=tmp_path, progress=look, **SETTINGS)
    assert same(spread, rulevec.solve(tiny, TASKS, **SETTINGS))
    assert same(rulevec.load_run(tmp_path), spread)
    assert listening == {"127.0.0.1"}


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_worker_killed_in_mid_run_costs_only_its_unfinished_task(tiny, client, tmp_path):
    kept = {}

    def kill(done, total):
        if done == 3:
            kept.update(files_of(tmp_path / "tasks"))
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)

    before = set(client.run(os.getpid).values())
    with distributed.get_task_stream(client) as stream:
        address = client.scheduler.address
        run = rulevec.solve(tiny, TASKS, scheduler=address, out=tmp_path, progress=kill, **SETTINGS)
    assert set(client.run(os.getpid).values()) != before
    assert len(stream.data) <= len(TASKS) + 1
    assert len(kept) == 3
    assert kept.items() <= files_of(tmp_path / "tasks").items()
    assert same(run, rulevec.solve(tiny, TASKS, **SETTINGS))


def test_a_joined_cluster_embeds_in_groups_and_is_left_as_it_was(tiny, client):
    spread = rulevec.embed(tiny, TASKS, scheduler=client.scheduler.address, **SETTINGS)
    alone = rulevec.embed(tiny, TASKS, **SETTINGS)
    assert spread.embeddings.vectors == pytest.approx(alone.embeddings.vectors, abs=1e-4)
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert "rulevec" not in str(plugins)


def test_a_time_limit_ends_a_run_on_a_cluster(tiny, client):
    endless = SETTINGS | {"backbone_steps": 10**5}
    with pytest.warns(rulevec.RulevecWarning, match="time limit"):
        run = rulevec.solve(
            tiny, TASKS, scheduler=client.scheduler.address, time_limit=2, **endless
        )
    assert list(run.submission()) == [task.id for task in TASKS]
    assert all(len(r.losses.get("backbone", ())) < 10**5 for r in run.results.values())


def test_workers_take_the_seams_and_hand_back_what_they_raise(tiny, client):
    def failing(logits, targets):
        raise OSError("mine")

    options = SETTINGS | {
        "loss": lambda logits, _: logits.square().mean(),
        "start": tiny.embeddings["a"],
    }
    there = options | {"scheduler": client.scheduler.address}
    assert same(rulevec.solve(tiny, TASKS[:2], **there), rulevec.solve(tiny, TASKS[:2], **options))
    with pytest.raises(OSError, match="mine"):
        rulevec.solve(tiny, TASKS[:2], **there | {"loss": failing})
    with pytest.raises(rulevec.RulevecError, match="on_step"):
        rulevec.solve(tiny, TASKS[:2], on_step=print, **there)


def test_a_scheduler_that_is_gone_is_a_clear_error(tiny):
    import socket

    import dask

    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(rulevec.RulevecError, match="cannot reach the scheduler"):
            rulevec.solve(tiny, TASKS, scheduler=f"127.0.0.1:{ours.getsockname()[1]}")


def test_a_worker_gets_the_rows_of_the_variants_too(bundled):
    from rulevec.runner.cluster import Resident

    rows = Resident.of(Fitter.of(bundled), 0, compiles=False).load(0).fitter.model.variant_rows
    assert rows.variants("67a3c6ac") == bundled.variant_rows.variants("67a3c6ac") != []
