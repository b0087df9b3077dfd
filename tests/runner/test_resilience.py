"""Whatever happens to a run, finished work is kept and the other tasks go on."""

import json
import signal
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from helpers import BRIEF, files_of, mirror_task, wait_for

import rulevec
from rulevec import RulevecError, RulevecWarning
from rulevec.engine.packed import PackedPasses
from rulevec.runner import pace, plan, solving, worker
from rulevec.tools.audit.explain import explain_tasks
from rulevec.ttt.fitted import Fitted
from rulevec.ttt.methods import Fitter

TASKS = [mirror_task(id, seed) for seed, id in enumerate("abcd")]


def solve(model, tasks=TASKS, **options):
    return rulevec.solve(model, tasks, **BRIEF | options)


@pytest.fixture
def before_each_pass(monkeypatch):
    """Registers a function that sees the samples of every training pass."""
    backward = PackedPasses.backward

    def register(hook):
        def hooked(self, embeddings, batches):
            for batch in self.micro_batches(batches):
                hook(batch.samples)
            return backward(self, embeddings, batches)

        monkeypatch.setattr(PackedPasses, "backward", hooked)

    return register


@pytest.fixture
def clock(monkeypatch, before_each_pass):
    """Time in which a sample takes a second to learn from, and nothing else takes any."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    for module in (worker, plan, solving, pace):
        monkeypatch.setattr(module, "time", clock)
    before_each_pass(lambda samples: setattr(clock, "now", clock.now + len(samples)))
    return clock


def test_ctrl_c_then_kill_then_the_same_command_equals_an_unbroken_run(tiny, tmp_path):
    tasks = [mirror_task(f"t{seed}", seed) for seed in range(12)]
    rulevec.save_pack(tasks, tmp_path / "tasks.pack")
    rulevec.save_model(tiny, tmp_path / "model")
    options = {"embed_steps": 3, "backbone_steps": 12}
    command = [sys.executable, "-m", "rulevec", "solve", "tasks.pack", "--model", "model"]
    command += ["--device", "cpu", "--out", "broken", "--embed-steps=3", "--backbone-steps=12"]

    def finished():
        return {path: path.stat().st_ino for path in tmp_path.glob("broken/tasks/*.json")}

    def heed_ctrl_c():  # the tests may be a background job, whose children ignore it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    kept = {}
    for blow, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        with subprocess.Popen(
            command, cwd=tmp_path, stderr=subprocess.DEVNULL, preexec_fn=heed_ctrl_c
        ) as process:
            wait_for(lambda before=kept: len(finished()) > len(before))
            process.send_signal(signal.SIGSTOP)
            with pytest.raises(RulevecError, match="in use"):
                rulevec.solve(tiny, tasks, out=tmp_path / "broken", **options)
            process.send_signal(blow)
            process.send_signal(signal.SIGCONT)
            assert process.wait() == status
        kept = finished()
    assert len(kept) < len(tasks)
    for name in ("broken", "whole"):
        rulevec.solve(tiny, tasks, out=tmp_path / name, **options)
    assert kept.items() <= finished().items()
    assert files_of(tmp_path / "broken") == files_of(tmp_path / "whole")


@pytest.mark.parametrize("method", ["embed", "two-step"])
@pytest.mark.parametrize("answered", [1, 2, 3])
def test_a_run_stopped_after_any_task_resumes_byte_for_byte(
    tiny, tmp_path, monkeypatch, method, answered
):
    options = {"method": method, "token_budget": 384, "backbone_steps": 12}  # groups of 3
    solve(tiny, out=tmp_path / "whole", **options)
    predict = Fitted.predict

    def stop(self, grid):
        if grid == TASKS[answered].test[0].input:
            raise KeyboardInterrupt
        return predict(self, grid)

    with monkeypatch.context() as patched:
        patched.setattr(Fitted, "predict", stop)
        with pytest.raises(KeyboardInterrupt):
            solve(tiny, out=tmp_path / "broken", **options)
    solve(tiny, out=tmp_path / "broken", **options)
    assert files_of(tmp_path / "broken") == files_of(tmp_path / "whole")


def test_a_task_that_raises_is_recorded_and_tried_again_later(tiny, tmp_path, before_each_pass):
    def fail_on_b(samples):
        if any(sample.input == TASKS[1].train[0].input for sample in samples):
            raise RuntimeError("a kernel failed\nwith details")

    whole = solve(tiny, method="embed", out=tmp_path / "whole")
    before_each_pass(fail_on_b)
    broken = solve(tiny, method="embed", out=tmp_path / "broken")
    assert [r.error for r in broken.results.values()] == [None, "a kernel failed", None, None]
    assert broken.embeddings["d"].vector == pytest.approx(whole.embeddings["d"].vector, abs=1e-4)
    assert rulevec.load_run(tmp_path / "broken").results["b"].error == "a kernel failed"
    before_each_pass(lambda samples: None)
    assert solve(tiny, method="embed", out=tmp_path / "broken").submission() == whole.submission()


def test_out_of_memory_halves_the_token_budget_until_a_pass_fits(tiny, before_each_pass):
    def small_device(samples):
        if len(samples) > 40:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")

    options = {"method": "embed", "embed_batch": 30, "token_budget": 16384, "order": "given"}
    whole = solve(tiny, **options)
    before_each_pass(small_device)
    with pytest.warns(RulevecWarning, match="token budget") as caught:
        halved = solve(tiny, **options)
    messages = [str(warning.message) for warning in caught]
    budgets = [int(message.split()[-1]) for message in messages if "token budget" in message]
    assert budgets == [8192, 4096, 2048, 1024, 512, 256, 128]
    assert halved.embeddings.vectors == pytest.approx(whole.embeddings.vectors, abs=1e-3)


def test_a_task_that_never_fits_in_memory_fails(tiny, before_each_pass):
    def no_memory(samples):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    before_each_pass(no_memory)
    with pytest.warns(RulevecWarning):
        assert solve(tiny, TASKS[0]).results["a"].error == "CUDA out of memory."


def explain(model, out, **options):
    found = explain_tasks(model, rulevec.TaskSet(TASKS), None, out=out, embed_steps=2, **options)
    return {id: result.error for id, result in found.items()}


def rerank(model, out, **options):
    both = [{t.id: [{"attempt_1": [[n]], "attempt_2": [[n]]}] for t in TASKS} for n in (1, 2)]
    return rulevec.rerank(model, both, TASKS, out=out / "best.json", **BRIEF, **options)


@pytest.mark.parametrize(("job", "folder"), [(explain, ""), (rerank, "best.json.work")])
def test_other_jobs_are_locked_record_a_failure_and_resume(
    tiny, tmp_path, before_each_pass, job, folder
):
    fitted = set()

    def fail_on_b(samples):
        fitted.update(t.id for t in TASKS if samples[0].input in [p.input for p in t.train])
        if samples[0].input in [pair.input for pair in TASKS[1].train]:
            raise RuntimeError("a kernel failed")

    def stop_in_d(done, total):
        if "d" in fitted:
            with pytest.raises(RulevecError, match="in use"):
                job(tiny, tmp_path)
            raise KeyboardInterrupt

    before_each_pass(fail_on_b)
    with pytest.raises(KeyboardInterrupt):
        job(tiny, tmp_path, progress=stop_in_d)
    kept = [json.loads(path.read_text()) for path in (tmp_path / folder).glob("tasks/*.json")]
    assert {x["id"]: x["error"] for x in kept} == {"a": None, "b": "a kernel failed", "c": None}
    fitted.clear()
    with pytest.warns(RulevecWarning, match="a kernel failed") if job is rerank else nullcontext():
        assert list(job(tiny, tmp_path)) == list("abcd")
    assert fitted == {"b", "d"}


@pytest.mark.parametrize("job", [explain, rerank])
def test_other_jobs_go_on_when_memory_runs_out(tiny, tmp_path, before_each_pass, job):
    errors = [torch.OutOfMemoryError("CUDA out of memory.")]

    def fail_once(samples):
        if errors:
            raise errors.pop()

    whole = job(tiny, tmp_path / "whole")
    before_each_pass(fail_once)
    with pytest.warns(RulevecWarning, match="token budget of 1024"):
        assert job(tiny, tmp_path / "halved") == whole


LONG = {"embed_steps": 40, "backbone_steps": 40}  # 40 and 120 seconds a task


def steps(run):
    return [[len(curve) for curve in result.losses.values()] for result in run.results.values()]


def test_under_a_limit_every_embedding_stage_comes_first_and_the_rest_is_shared(tiny, clock):
    order = []
    with pytest.warns(RulevecWarning, match=r"left out 1\d\d of the 320 steps of 4 tasks$"):
        run = solve(tiny, time_limit=240, on_step=lambda step: order.append(step), **LONG)
    assert 220 <= clock.now <= 240
    assert {step.stage for step in order[:160]} == {"embedding"}
    for (embedding, backbone), result in zip(steps(run), run.results.values(), strict=True):
        assert (embedding, result.steps_left_out) == (40, 40 - backbone)
        assert 3 <= backbone <= 8


@pytest.mark.parametrize("method", ["embed", "full", "two-step", "auto"])
def test_a_later_run_with_more_time_does_what_was_left_out(tiny, clock, tmp_path, method):
    options = LONG | {"method": method}
    with pytest.warns(RulevecWarning, match="more time does them again"):
        short = solve(tiny, time_limit=100, out=tmp_path, **options)
    assert clock.now <= 103, "a pass takes 3 seconds"
    stored = rulevec.load_run(tmp_path).results
    assert [r.steps_left_out for r in stored.values()] == [
        r.steps_left_out for r in short.results.values()
    ]
    assert min(result.steps_left_out for result in stored.values()) > 0
    before = files_of(tmp_path)
    with pytest.warns(RulevecWarning):
        solve(tiny, time_limit=20, out=tmp_path, **options)
    assert files_of(tmp_path) == before, "a result is never replaced by one with fewer steps"
    whole, free = solve(tiny, time_limit=10**4, out=tmp_path, **options), solve(tiny, **options)
    assert (steps(whole), whole.submission()) == (steps(free), free.submission())
    assert {result.steps_left_out for result in rulevec.load_run(tmp_path).results.values()} == {0}


@pytest.fixture
def slow_answers(monkeypatch, clock):
    """Each view of a test input takes ten seconds, in a pass of its own."""
    packed = PackedPasses._packed

    def slow(self, *given):
        clock.now += 0 if torch.is_grad_enabled() else 10
        return packed(self, *given)

    monkeypatch.setattr(PackedPasses, "_packed", slow)
    return {"token_budget": 1, "views": 4, **LONG}


def test_slow_answers_end_on_time_and_the_cut_tasks_are_counted(
    tiny, clock, slow_answers, tmp_path, cli, cli_json
):
    def look(done, total):
        stored_by.setdefault(len(list(tmp_path.glob("run/tasks/*.json"))), clock.now)

    stored_by, run = {}, tmp_path / "run"
    with pytest.warns(RulevecWarning, match="did not reach 3 tasks"):
        solve(tiny, time_limit=100, out=run, progress=look, **slow_answers)
    assert stored_by[1] < 100 <= clock.now <= 110, "it stops within a pass of the deadline"
    submission = json.loads((run / "submission.json").read_text())
    assert submission["d"][0]["attempt_1"] == [[0, 0], [0, 0]]
    rulevec.save_pack(TASKS, tasks := tmp_path / "t.pack")
    scores = cli_json("score", run, tasks)
    assert (scores["cut_short"], scores["not_reached"]) == (["a"], list("bcd"))
    said = "A time limit left out steps of 1 task.\nThe run did not reach 3 tasks."
    assert said in cli("score", run, tasks)[1]
    exported = cli("export", run, "--out", tmp_path / "e.npz")[2]
    assert all(note in exported for note in said.splitlines())
    assert "left out steps of 1 task" in cli("compare", run, run, "--tasks", tasks)[1]


def test_a_gpu_stores_its_first_task_at_once_and_its_groups_then_grow(tiny):
    on_gpu = SimpleNamespace(device=torch.device("cuda"))
    fitter = replace(Fitter.of(tiny, "standard", token_budget=32768), model=on_gpu)
    (job,) = solving._jobs(fitter, plan.Plan(), answers=True, kept=True)
    assert [len(group) for group, _ in plan.Plan().groups(range(50), job)] == [1, 4, 16, 21, 8]


def test_a_generous_time_limit_changes_nothing(tiny, clock):
    limited, free = solve(tiny, time_limit=1000), solve(tiny)
    assert limited.embeddings.vectors == pytest.approx(free.embeddings.vectors, abs=1e-4)
    assert [len(result.losses["backbone"]) for result in limited.results.values()] == [3] * 4


def test_with_no_time_at_all_the_submission_is_complete_and_the_run_resumes(tiny, tmp_path):
    with pytest.warns(RulevecWarning, match="did not reach 4 tasks"):
        late = solve(tiny, time_limit=1e-9, out=tmp_path)
    submission = json.loads((tmp_path / "submission.json").read_text())
    assert {id: list(entry) for id, (entry,) in submission.items()} == {
        id: ["attempt_1", "attempt_2"] for id in "abcd"
    }
    assert {result.error for result in late.results.values()} == {"the time ran out"}
    assert solve(tiny, out=tmp_path).submission() == solve(tiny).submission()


def test_under_a_time_limit_a_complete_submission_exists_at_every_moment(tiny, tmp_path):
    seen = []

    def look(done, total):
        seen.append(list(json.loads((tmp_path / "submission.json").read_text())))

    solve(tiny, time_limit=1000, out=tmp_path, progress=look)
    assert seen == [list("abcd")] * len(seen) != []


@pytest.mark.parametrize(
    "options", [{"time_limit": 0}, {"workers": -1}, {"workers": 1, "scheduler": "tcp://x:1"}]
)
def test_an_impossible_plan_is_refused(tiny, options):
    with pytest.raises(RulevecError, match=next(iter(options))):
        solve(tiny, **options)


@pytest.mark.parametrize("job", [explain, rerank])
def test_other_jobs_resume_in_the_precision_that_they_began_with(tiny, tmp_path, monkeypatch, job):
    def stop(done, total):
        raise KeyboardInterrupt

    def watched(self, *given):
        used.add(self.model.precision)
        return fit(self, *given)

    used, fit = set(), Fitter.fit
    monkeypatch.setattr(Fitter, "fit", watched)
    with pytest.raises(KeyboardInterrupt):
        job(tiny, tmp_path, precision="bfloat16", progress=stop)
    job(tiny, tmp_path)
    assert used == {"bfloat16"}
