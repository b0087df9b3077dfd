"""Tests that need the simulated device. `test_cuda_branches.py` runs them in a new process."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import mirror_task, random_model

import rulevec
from rulevec import RulevecError, RulevecWarning
from rulevec.cli.main import main
from rulevec.model.packing import Pack
from rulevec.ttt.methods import Fitter
from rulevec.ttt.settings import AS_IN_VARC
from simulated import machine
from simulated.tensors import counts, state

machine.install()

TASKS = [mirror_task(id, seed, side=3 + seed) for seed, id in enumerate("abc")]
BRIEF = {"embed_steps": 4, "backbone_steps": 4, "variants": 2, "views": 2, "backbone_batch": 3}
BRIEF |= {"preset": "standard", "backbone_rate": 1e-3, "token_budget": 512}
BRIEF |= {"turned_views": 2, "backbone_augment": 0}  # judging the changes is slow here
RECIPE = {"canvas": 12, "patch": 2, "width": 32, "depth": 2, "heads": 1, "mlp": 16, "batch": 6}
pytestmark = pytest.mark.filterwarnings("error::rulevec.RulevecWarning")


@pytest.fixture(autouse=True)
def only_the_devices_warnings(monkeypatch):
    monkeypatch.setattr("rulevec.ttt.confidence.warn", lambda _: None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    rulevec.save_model(random_model(width=32, heads=1), path)
    return path


@pytest.fixture(autouse=True)
def h100_that_always_compiles(monkeypatch):
    machine.configure()
    monkeypatch.setattr("rulevec.runner.plan._WORTH_COMPILING", 0)
    monkeypatch.setattr("rulevec.pretraining.trainer._WORTH_COMPILING", 0)


def solve(folder, device="auto", tasks=TASKS[:2], **options):
    return rulevec.solve(rulevec.load_model(folder, device=device), tasks, **BRIEF | options)


def assert_as_on_the_cpu(run, folder, rel=0.02, **options):
    for id, expected in solve(folder, "cpu", **options).results.items():
        assert run.results[id].error is None
        for stage, curve in expected.losses.items():
            assert run.results[id].losses[stage] == pytest.approx(curve, rel=rel)


@pytest.mark.parametrize("method", ["embed", "full", "two-step", "auto"])
@pytest.mark.parametrize(
    ("card", "kernel", "dtype"),
    [("H100", "flash", "bfloat16"), ("T4", "memory-efficient", "float16")],
)
def test_every_method_takes_the_fast_path_and_the_cpus_steps(folder, card, kernel, dtype, method):
    machine.configure(card)
    run = solve(folder, method=method)
    assert counts["attention"] == counts[kernel] > 0
    assert min(counts[f"products in torch.{dtype}"], counts["replays"], counts["compiled"]) > 0
    assert_as_on_the_cpu(run, folder, method=method)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"backbone_augment": 0.5},
        {"method": "full"},
        {"starts": 2, "depth": 2},
    ],
)
def test_replayed_steps_give_exactly_what_plain_steps_do(folder, options):
    replayed = solve(folder, **options)
    machine.configure(graphs=False)
    with pytest.warns(RulevecWarning, match="CUDA graphs failed .* no graphs") as caught:
        plain = solve(folder, **options)
    assert (len(caught), counts["replays"]) == (1, 0)
    for id, result in plain.results.items():
        for stage, curve in result.losses.items():
            assert replayed.results[id].losses[stage] == pytest.approx(curve, rel=1e-3)


def test_float32_on_request_takes_the_cpus_steps_closely(folder):
    run = solve(folder, precision="float32")
    assert run.settings["precision"] == "float32" != solve(folder).settings["precision"]
    assert_as_on_the_cpu(run, folder, rel=1e-3)


@pytest.mark.parametrize("card", ["H100", "T4"])
def test_dropout_stays_on_the_fast_path_and_leaves_the_devices_generator_alone(folder, card):
    machine.configure(card)
    before = state.generator.get_state()
    first, again, without = (solve(folder, tasks=TASKS[0], dropout=p) for p in (0.3, 0.3, 0))
    assert first.results["a"].losses == again.results["a"].losses != without.results["a"].losses
    assert torch.equal(state.generator.get_state(), before)
    assert counts["replays"] > 0


def per_step(work):
    """What each further step adds to the counts."""
    work(3)  # the checks of the device and of the compiled blocks
    totals = []
    for steps in (4, 9):
        counts.clear()
        work(steps)
        totals.append(counts.copy())
    return {name: (totals[1][name] - totals[0][name]) / 5 for name in ("waits", "attention")}


@pytest.mark.parametrize("dropout", [0, 0.1])
@pytest.mark.parametrize(("card", "waits"), [("H100", 0), ("T4", 1)])
def test_a_step_waits_at_most_once_and_attends_once_in_each_block(
    folder, tmp_path, card, waits, dropout
):
    machine.configure(card)
    model = rulevec.load_model(folder)
    options = BRIEF | {"dropout": dropout}
    for method, name in (("embed", "embed_steps"), ("full", "backbone_steps")):
        found = per_step(
            lambda n, m=method, k=name: rulevec.embed(model, TASKS[0], method=m, **options | {k: n})
        )
        assert found == {"waits": waits, "attention": 2}
    recipe = RECIPE | {"dropout": dropout, "foreground": 1}
    found = per_step(
        lambda n: rulevec.pretrain("small", TASKS, out=tmp_path / str(n), steps=n, **recipe)
    )
    assert found == {"waits": waits, "attention": 2}


@pytest.mark.parametrize("options", [{"on_step": lambda step: None}, {"time_limit": 1000}])
def test_a_watched_step_waits_once(folder, options):
    options = options | AS_IN_VARC  # how often views are widened must not depend on the steps
    found = per_step(lambda n: solve(folder, tasks=TASKS[0], backbone_steps=n, **options))
    assert found["waits"] == 1


def test_float16_takes_a_step_again_when_its_gradients_overflow(folder):
    machine.configure("T4")
    assert_as_on_the_cpu(solve(folder, foreground=3000), folder, foreground=3000)


def assert_same_metrics(*folders):
    gpu, cpu = ((folder / "metrics.jsonl").read_text().splitlines() for folder in folders)
    assert cpu
    for ours, theirs in zip(map(json.loads, gpu), map(json.loads, cpu), strict=True):
        assert ours == pytest.approx(theirs, rel=0.03)


@pytest.mark.parametrize("card", ["H100", "T4"])
def test_pretraining_learns_as_on_the_cpu_and_resumes(tmp_path, card):
    machine.configure(card)
    recipe = RECIPE | {"steps": 8, "check_every": 4, "variants": 3, "smoothing": 0}
    rulevec.pretrain("small", TASKS, out=tmp_path / "cpu", device="cpu", **recipe)
    for minutes in (1e-9, None):
        model = rulevec.pretrain("small", TASKS, out=tmp_path / "gpu", minutes=minutes, **recipe)
    assert (model.device.type, model.backbone.backend.pads) == ("cuda", True)
    assert_same_metrics(tmp_path / "gpu", tmp_path / "cpu")


def test_the_family_is_learnt_as_on_the_cpu_from_batches_that_workers_make(tmp_path, monkeypatch):
    monkeypatch.setattr("rulevec.pretraining.trainer._workers", lambda _: 1)
    data, recipe = [rulevec.TaskSet(TASKS), rulevec.Family()], RECIPE | {"steps": 4, "held_out": 4}
    for device in ("cpu", "cuda"):
        out = tmp_path / device
        rulevec.pretrain("small", data, out=out, device=device, smoothing=0, **recipe)
    assert_same_metrics(tmp_path / "cuda", tmp_path / "cpu")


def test_finetuning_learns_as_on_the_cpu(tmp_path):
    rulevec.pretrain("small", TASKS[:1], out=tmp_path / "old", device="cpu", steps=1, **RECIPE)
    for device in ("cpu", "cuda"):
        model = rulevec.load_model(tmp_path / "old", device=device)
        model = replace(model, defaults={"embed_steps": 1, "embed_rate": 1e-6})
        tuned = rulevec.finetune(
            model, TASKS[1], old=TASKS[0], out=tmp_path / device, steps=4, batch=4, rate=3e-3
        )
        assert (tuned.model.device.type, sorted(tuned.model.embeddings.ids)) == (device, ["a", "b"])
    assert_same_metrics(tmp_path / "cuda", tmp_path / "cpu")


@pytest.mark.parametrize("options", [{"card": "H100"}, {"card": "T4"}, {"count": 2}])
def test_bench_and_doctor_run(tmp_path, monkeypatch, capsys, options):
    from rulevec.bench import bench, doctor, workloads

    machine.configure(**options)
    monkeypatch.setattr(bench, "GPU_TURN", 1)
    monkeypatch.setitem(bench.MATMUL_SIDES, "cuda", 8)
    monkeypatch.setattr(workloads, "batch_size", lambda *_, **__: 2)
    rulevec.save_model(random_model(canvas=32, patch=8, width=32, heads=1, depth=1), tmp_path)
    monkeypatch.setattr(
        doctor, "load_model", lambda device: rulevec.load_model(tmp_path, device=device)
    )
    device = ["--device", f"cuda:{machine.machine.count - 1}", "--json"]
    assert main(["bench", "--models", str(tmp_path), "--seconds", "0.001", *device]) == 0
    assert min(row["value"] for row in json.loads(capsys.readouterr().out)) > 0
    found = doctor.diagnose(device[1], 0.001)
    fast = ("memory-efficient" if options == {"card": "T4"} else "flash", "compiled")
    assert (found["attention"], found["blocks"], found["graphs"], found["faults"]) == (
        *fast,
        True,
        {},
    )
    assert 0 < found["check_error"] < 0.06


def test_the_second_of_two_devices_does_all_the_work(folder, tmp_path):
    machine.configure(count=2)
    model = rulevec.load_model(folder, device="cuda:1")
    assert rulevec.adapt(model, TASKS[0], **BRIEF).vectors.device == torch.device("cuda:1")
    assert_as_on_the_cpu(solve(folder, "cuda:1"), folder)
    trained = rulevec.pretrain("small", TASKS, out=tmp_path, device="cuda:1", steps=3, **RECIPE)
    assert (trained.device, state.current) == (torch.device("cuda:1"), 0)


@pytest.mark.parametrize(
    ("asked", "local", "expected"),
    [
        ("auto", 3, ["cuda:0", "cuda:1", "cuda:0"]),
        ("cuda:1", 3, ["cuda:1"] * 3),
        ("cpu", 0, ["cpu"] * 3),
        ("auto", 0, ["cuda:0"] * 3),
    ],
)
def test_workers_follow_the_device_that_was_asked_for(folder, asked, local, expected):
    pytest.importorskip("distributed")
    from rulevec.runner import cluster

    machine.configure(count=2)
    fitter = Fitter.of(rulevec.load_model(folder, device=asked))
    workers = [cluster.Resident.of(fitter, local, compiles=False).load(n) for n in range(3)]
    assert [str(worker.fitter.model.device) for worker in workers] == expected


@pytest.mark.parametrize(
    ("faults", "message", "kernel"),
    [
        ({"triton": False}, r"compiled blocks failed \(Cannot find .*without compiling", "flash"),
        ({"compiler": "wrong"}, r"compiled blocks failed \(its error is", "flash"),
        ({"compiler": "no gradient of q"}, r"compiled blocks failed \(its error is 1", "flash"),
        ({"flash": "other masks"}, "its dq differs .* at dropout 0.25", "memory-efficient"),
        (
            {"flash": "raises"},
            r"flash attention failed \(CUDA error: no kernel",
            "memory-efficient",
        ),
        ({"flash": "wrong"}, "differ from the CPU's .* with memory-efficient", "memory-efficient"),
        (
            {"flash": "wrong", "efficient": "raises"},
            "with plain attention, which is several",
            "plain",
        ),
    ],
)
def test_what_fails_steps_down_with_one_warning(folder, tmp_path, faults, message, kernel):
    machine.configure(**faults)
    with pytest.warns(RulevecWarning, match=message) as caught:
        run = solve(folder)
    assert len(caught) == 1
    assert rulevec.load_model(folder).backbone.backend.attention == kernel
    assert_as_on_the_cpu(run, folder)
    rulevec.pretrain("small", TASKS, out=tmp_path, steps=3, **RECIPE)


def test_a_device_whose_optimizer_ignores_the_gradients_scale_is_not_used(folder, monkeypatch):
    def adamw(weights, *arguments, grad_scale=None, **options):
        scale = None if weights[0].is_cuda else grad_scale
        real(weights, *arguments, grad_scale=scale, **options)

    real = rulevec.optim.adamw
    monkeypatch.setattr("rulevec.optim.adamw", adamw)
    with pytest.warns(RulevecWarning, match="steps of NormalizedAdamW differ"):
        assert rulevec.load_model(folder).device.type == "cpu"


def test_a_device_that_learns_but_predicts_wrongly_is_not_used(folder, monkeypatch):
    def scatter(pack, logits):
        return real(pack, -logits if logits.is_cuda else logits)

    real = Pack.scatter
    monkeypatch.setattr(Pack, "scatter", scatter)
    with pytest.warns(RulevecWarning, match="results differ from the CPU's"):
        assert rulevec.load_model(folder).device.type == "cpu"


def test_compiled_gradients_are_checked_under_dropout_too(folder):
    machine.configure(compiler="no gradient under dropout")
    with pytest.warns(RulevecWarning, match="compiled blocks failed"):
        solve(folder, tasks=TASKS[0], dropout=0.1)


@pytest.mark.parametrize("when", ["in the self-check", "later"])
def test_dropout_goes_on_after_a_capture_has_failed(folder, when):
    model = rulevec.load_model(folder) if when == "later" else None
    machine.machine.graphs = False
    with pytest.warns(RulevecWarning, match="graph"):
        run = rulevec.solve(model or rulevec.load_model(folder), TASKS[0], dropout=0.1, **BRIEF)
    assert run.results["a"].error is None


def test_a_card_without_kernels_falls_back_on_the_cpu_unless_it_was_asked_for(folder, capsys):
    machine.configure("P100", everything="raises")
    with pytest.warns(RulevecWarning, match=r"cuda:0 does not work \(CUDA error.* the CPU"):
        assert rulevec.load_model(folder).device.type == "cpu"
    with pytest.raises(RulevecError, match=r"device 'cuda' does not work \(CUDA error"):
        rulevec.load_model(folder, device="cuda")
    assert main(["doctor"]) == 0
    assert "plain attention: CUDA error" in capsys.readouterr().out


def test_an_old_card_with_kernels_computes_in_float32(folder):
    machine.configure("P100")
    assert_as_on_the_cpu(solve(folder), folder, rel=1e-4)


def test_the_seams_work_on_the_device(folder, tmp_path):
    model, cpu = (rulevec.load_model(folder, device=name) for name in ("cuda", "cpu"))
    seams = {"loss": torch.nn.functional.cross_entropy, "optimizer": torch.optim.Adam}
    for options in (seams, {"optimizer": torch.optim.Adam}):
        fitted = rulevec.adapt(model, TASKS[0], start=cpu.embeddings["a"], **options, **BRIEF)
        expected = rulevec.adapt(cpu, TASKS[0], start=cpu.embeddings["a"], **options, **BRIEF)
        assert fitted.losses["backbone"] == pytest.approx(expected.losses["backbone"], rel=0.02)
    rulevec.save_fitted(fitted, tmp_path / "fit")
    grid = TASKS[0].test[0].input
    assert rulevec.load_fitted(tmp_path / "fit", model).predict(grid) == fitted.predict(grid)
    vector = torch.tensor(cpu.embeddings["a"].vector).requires_grad_()
    ours, theirs = (
        torch.autograd.grad(rulevec.loss(m, vector, TASKS[0]), vector) for m in (model, cpu)
    )
    torch.testing.assert_close(ours, theirs, atol=0.05 * float(theirs[0].abs().max()), rtol=0)
    ours, theirs = (rulevec.trace(m, vector.detach(), grid, attention=True) for m in (model, cpu))
    np.testing.assert_allclose(ours.probabilities.cpu(), theirs.probabilities, atol=1e-5)
    assert len(rulevec.walk(model, vector, -vector, grid, points=2, views=1).answers) == 2
    assert rulevec.explain(model, TASKS[0], **BRIEF | {"variants": 1}).verdict == "unfamiliar"


def test_known_rules_are_tried_on_the_device(folder):
    models = [rulevec.load_model(folder, device=name) for name in ("cuda", "cpu")]
    options = {"preset": "quick", "embed_steps": 2, "precision": "float32"}
    ours, theirs = (rulevec.familiarity(model, TASKS[0], **options) for model in models)
    assert ours == pytest.approx(theirs, abs=0.02)
    fit = rulevec.adapt(models[0], TASKS[0], method="embed", start="search", variants=2, **options)
    assert (len(fit.tried), fit.vectors.device.type) == (2, "cuda")
