"""Whole jobs on a real CUDA device. Those that need a package which it lacks skip."""

import json

import pytest
from helpers import mirror_task

import rulevec
from rulevec.engine import compiled

pytestmark = [pytest.mark.cuda, pytest.mark.filterwarnings("error::rulevec.RulevecWarning")]

MIRROR = mirror_task(side=4, pairs=4)


@pytest.mark.parametrize("options", [{"method": "embed"}, {}, {"dropout": 0.1, "starts": 2}])
def test_a_known_rule_is_solved(options):
    run = rulevec.solve(rulevec.load_model(device="cuda"), MIRROR, **options)
    assert rulevec.score(run, MIRROR).pass_at_2.task.value == 100


@pytest.mark.parametrize("dropout", [0, 0.1])
def test_the_fastest_path_passes_its_checks(monkeypatch, dropout):
    monkeypatch.setattr("rulevec.runner.plan._WORTH_COMPILING", 0)
    model = rulevec.load_model(device="cuda")
    run = rulevec.solve(model, MIRROR, dropout=dropout)
    assert rulevec.score(run, MIRROR).pass_at_2.task.value == 100
    assert (model.backbone.backend.graphs, compiled.is_used(model.device)) == (True, True)


def test_compiled_pretraining_learns(tmp_path, monkeypatch):
    pytest.importorskip("arckit")
    monkeypatch.setattr("rulevec.pretraining.trainer._WORTH_COMPILING", 0)
    monkeypatch.setattr(compiled, "_passed", set())
    model = rulevec.pretrain(
        "small", mirror_task(pairs=200), out=tmp_path, device="cuda", steps=600
    )
    last = json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])
    assert (last["held_out_accuracy"], compiled.is_used(model.device)) == (100, True)


def test_the_benchmark_runs(cli_json):
    pytest.importorskip("arckit")
    rows = cli_json("bench", "--models=default", "--work=backbone", "--seconds=0.1")
    assert min(row["value"] for row in rows) > 0
