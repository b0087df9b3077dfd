"""The benchmark compares like with like. Nothing here asserts a speed."""

import json

import pytest
import torch
from helpers import mirror_task, packed, random_model
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import rulevec
from rulevec.bench import workloads
from rulevec.bench.baseline import Baseline
from rulevec.cli.main import main
from rulevec.pretraining import data
from rulevec.pretraining.recipes import Recipe

RECIPE = Recipe(canvas=12, batch=6, variants=1)
CORPUS = data.gather([rulevec.TaskSet(mirror_task(id, side=4) for id in "abc")], [1], RECIPE)


def test_the_baseline_computes_the_same_loss_and_gradient(tiny):
    samples, rows = data.batch(CORPUS, RECIPE, 0), torch.tensor(tiny.embeddings.vectors)
    baseline = Baseline(tiny.backbone, rows, trains_backbone=False, dropout=0)
    theirs = baseline.loss(samples)
    theirs.backward()
    embeddings = rows[:, None].clone().requires_grad_()
    ours = packed(tiny.backbone).backward(embeddings, [samples])
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-5)
    torch.testing.assert_close(embeddings.grad[:, 0], baseline.dense.embeddings.grad)
    assert all(weight.grad is not None for weight in baseline.dense.parameters())


@pytest.mark.parametrize("work", ["embedding", "backbone", "prediction"])
def test_the_count_of_operations_is_torchs_own_or_just_below(work):
    model = random_model(width=64, mlp=96, depth=6)
    step = workloads.step_of(work, model, CORPUS, RECIPE)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        step(0)
    counted = workloads.operations(work, data.batch(CORPUS, RECIPE, 0), model.backbone)
    assert 0.9 < counted / counter.get_total_flops() <= 1


def test_the_command_gives_consistent_rows_for_every_work(tmp_path, capsys):
    rulevec.save_model(random_model(canvas=32, patch=4), tmp_path)
    arguments = ["--models", str(tmp_path), "--seconds", "0.01", "--device", "cpu", "--json"]
    assert main(["bench", *arguments]) == 0
    rows = json.loads(capsys.readouterr().out)
    for work in ("embedding", "backbone", "pretraining", "prediction"):
        found = {row["metric"]: row["value"] for row in rows if row["work"] == work}
        assert min(found.values()) > 0
        ratio = found["samples_per_second"] / found["baseline_samples_per_second"]
        assert found["ratio"] == pytest.approx(ratio)


def test_the_table_fits_80_columns_whatever_the_models_name(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    folder = tmp_path / "a-model-with-a-rather-long-name"
    rulevec.save_model(random_model(canvas=32, patch=4), folder)
    arguments = ["--models", str(folder), "--work", "pretraining", "--seconds", "0.01"]
    assert main(["bench", *arguments, "--device", "cpu"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [len(words) for words in lines if words[:1] == ["pretraining"]] == [6]


def test_the_baseline_has_dropout_where_it_learns_and_none_where_it_answers(tiny):
    samples, rows = data.batch(CORPUS, RECIPE, 0), torch.tensor(tiny.embeddings.vectors)
    baseline = Baseline(tiny.backbone, rows, trains_backbone=True, dropout=0.1)
    assert baseline.loss(samples) != baseline.loss(samples)
    baseline.predict(samples)
    assert baseline.loss(samples) == baseline.loss(samples)


def test_doctor_names_the_device_its_paths_and_a_rate(capsys):
    assert main(["doctor", "--device", "cpu"]) == 0
    lines = dict(line.split("  ", 1) for line in capsys.readouterr().out.splitlines())
    assert (lines["precision"].strip(), lines["faults"].strip()) == ("float32", "none")
    assert float(lines["rate"].split()[0]) > 0
