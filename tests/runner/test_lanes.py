"""Tasks side by side on a CPU's cores."""

import threading

import joblib
import psutil
import pytest
import torch
from helpers import BRIEF, files_of, mirror_task, wait_for

import rulevec
from rulevec.engine.packed import PackedPasses
from rulevec.runner import lanes, solving
from rulevec.runner.store import Store
from rulevec.ttt.methods import Fitter

TASKS = [mirror_task(f"t{n}", seed=n) for n in range(5)]


@pytest.fixture(autouse=True)
def cores(monkeypatch):
    """Two, on which even a tiny model gets lanes."""
    monkeypatch.setattr(lanes, "_MIN_WIDTH", 0)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def at_work(monkeypatch):
    """For each task, the thread that fitted it and torch's threads there."""
    seen, work = {}, solving._work

    def watched(part, answers, fitter, group, pace):
        seen[group[0].task.id] = threading.get_ident(), torch.get_num_threads()
        return work(part, answers, fitter, group, pace)

    monkeypatch.setattr(solving, "_work", watched)
    return seen


def test_lanes_write_the_run_that_one_core_writes(tiny, tmp_path, at_work):
    told = []

    def progress(done, _):
        told.append((done, threading.get_ident()))

    rulevec.solve(tiny, TASKS, out=tmp_path / "lanes", progress=progress, **BRIEF)
    assert sorted(count for _, count in set(at_work.values())) == [1, 1]
    assert {thread for _, thread in told} == {threading.get_ident()}
    assert told == sorted(told)
    assert torch.get_num_threads() == 2
    torch.set_num_threads(1)
    rulevec.solve(tiny, TASKS, out=tmp_path / "alone", **BRIEF)
    assert files_of(tmp_path / "lanes") == files_of(tmp_path / "alone")


def test_one_task_gets_all_cores_and_a_users_code_gets_no_threads(tiny, at_work):
    rulevec.solve(tiny, TASKS[:1], **BRIEF)
    rulevec.solve(tiny, TASKS[1:3], on_step=lambda _: None, **BRIEF)
    rulevec.solve(tiny, TASKS[3:], loss=torch.nn.functional.cross_entropy, **BRIEF)
    assert set(at_work.values()) == {(threading.get_ident(), 2)}


def test_ctrl_c_stops_every_lane_within_a_step(tiny):
    def progress(done, _):
        if done:
            raise KeyboardInterrupt

    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        rulevec.solve(tiny, TASKS, progress=progress, **BRIEF | {"embed_steps": 10**9})
    assert (threading.active_count(), torch.get_num_threads()) == (threads, 2)


def test_ctrl_c_stops_a_lane_that_is_answering_before_its_next_pass(tiny, monkeypatch):
    def watched(self, *given):
        if not torch.is_grad_enabled():
            answering.append(None)
            wait_for(workers[0].interrupted.is_set)
        return packed(self, *given)

    def progress(done, _):
        if done:
            wait_for(lambda: len(answering) == 2)
            raise KeyboardInterrupt

    def side_by_side(worker, *more):
        workers.append(worker)
        return lanes.side_by_side(worker, *more)

    answering, workers, packed = [], [], PackedPasses._packed
    monkeypatch.setattr(PackedPasses, "_packed", watched)
    monkeypatch.setattr("rulevec.runner.driver.side_by_side", side_by_side)
    with pytest.raises(KeyboardInterrupt):
        rulevec.solve(tiny, TASKS, progress=progress, token_budget=1, **BRIEF | {"views": 50})
    assert len(answering) == 2


def test_a_full_disk_stops_the_lanes_too(tiny, monkeypatch):
    def keep(*_):
        raise OSError("no space left")

    monkeypatch.setattr(Store, "keep", keep)
    threads = threading.active_count()
    with pytest.raises(OSError, match="no space") as caught:
        rulevec.solve(tiny, TASKS, **BRIEF)
    assert caught.traceback  # it keeps the frames alive
    assert threading.active_count() == threads


def test_a_failure_in_one_lane_is_recorded_and_the_others_go_on(tiny, monkeypatch):
    work = solving._work

    def failing(part, answers, fitter, group, pace):
        if group[0].task.id == "t1":
            raise RuntimeError("a kernel failed")
        return work(part, answers, fitter, group, pace)

    monkeypatch.setattr(solving, "_work", failing)
    errors = [result.error for result in rulevec.solve(tiny, TASKS, **BRIEF).results.values()]
    assert errors == [None, "a kernel failed", None, None, None]


def test_under_a_time_limit_every_task_is_answered(tiny):
    with pytest.warns(rulevec.RulevecWarning, match="the time limit left out"):
        run = rulevec.solve(tiny, TASKS, time_limit=3, **BRIEF | {"backbone_steps": 20_000})
    assert not any(result.error for result in run.results.values())


@pytest.mark.parametrize(
    ("cores", "groups", "gigabytes", "expected"),
    [
        (2, 400, 16, 2),
        (8, 400, 4, 2),
        (8, 400, 0.5, 1),
        (8, 3, 64, 2),
        (12, 400, 64, 6),
        (64, 400, 256, 8),
    ],
)
def test_lanes_fit_the_cores_the_tasks_and_the_memory(
    bundled, monkeypatch, cores, groups, gigabytes, expected
):
    monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
    monkeypatch.setattr(lanes, "free_memory", lambda: int(gigabytes * 1e9))
    assert lanes.count_lanes(Fitter.of(bundled), groups) == expected


def test_a_containers_quota_limits_the_threads_of_a_run(tiny, at_work, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    rulevec.solve(tiny, TASKS, **BRIEF)
    assert (set(at_work.values()), torch.get_num_threads()) == ({(threading.get_ident(), 1)}, 2)


@pytest.mark.parametrize(
    ("groups", "limited"),
    [
        ("0::/job/step", "job/memory.max"),
        ("0::/", "memory.max"),
        ("5:cpu,cpuacct:/other\n4:memory:/job/step\n0::/", "memory/job/memory.limit_in_bytes"),
        ("4:memory:/docker/abc", "memory/memory.limit_in_bytes"),
    ],
)
def test_free_memory_follows_the_limit_of_either_version_of_cgroups(tmp_path, groups, limited):
    assert 1e8 < lanes.free_memory(tmp_path) < 1e14
    used = psutil.Process().memory_info().rss
    files = {"proc/self/cgroup": groups, "sys/fs/cgroup/job/step/memory.max": "max"}
    for name, text in (files | {f"sys/fs/cgroup/{limited}": str(used + 10**8)}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert lanes.free_memory(tmp_path) == pytest.approx(1e8, rel=0.2)
