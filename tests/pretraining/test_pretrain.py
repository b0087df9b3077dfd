import json
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import files_of, mirror_task, random_model

import rulevec
from rulevec import RulevecError, RulevecWarning, TaskSet, load_model, load_tasks
from rulevec.model.vit import Architecture, ViT
from rulevec.pretraining import data
from rulevec.pretraining.recipes import SHAPE, resolve_recipe

TINY = {"canvas": 8, "patch": 1, "width": 16, "depth": 2, "heads": 2, "mlp": 16, "batch": 6}
BUSY = {"variants": 7, "dropout": 0.1, "task_dropout": 0.1, "task_noise": 0.1, "check_every": 4}


def painter(colour):
    def rule(rng):
        grid = rng.integers(0, 2, (3, 3))
        return grid, grid * colour

    return rule


TASKS = rulevec.generate({f"paint{colour}": painter(colour) for colour in (2, 3, 4)})


def pretrain(out, tasks=TASKS, preset="small", **options):
    return rulevec.pretrain(preset, tasks, out=out, device="cpu", **TINY | {"steps": 8} | options)


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def command(tasks, out, **options):
    flags = [
        x for key, value in (TINY | options).items() for x in (f"--{key.replace('_', '-')}", value)
    ]
    words = ["-m", "rulevec", "pretrain", "small", "--data", tasks, "--out", out, "--device", "cpu"]
    return list(map(str, words + flags))


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "tasks.pack"
    rulevec.save_pack(TASKS, path)
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    pretrain(folder, steps=300, check_every=100, width=32)
    return folder


def test_a_model_learns_its_rules_and_finds_them_in_new_tasks(trained):
    first, *_, last = metrics(trained)
    assert last["held_out_loss"] < first["held_out_loss"] / 2
    assert (last["step"], last["held_out_accuracy"]) == (300, 100)
    unseen = rulevec.generate({"paint3": painter(3)}, split="test")
    found = rulevec.similar(load_model(trained), unseen)
    assert found["paint3.test0"][0].id == "paint3.train0"


def test_a_model_carries_the_fitting_defaults_of_its_recipe(trained, tmp_path):
    flags = {"embed_scale": 1, "backbone_scale": 1, "foreground": 10.0}
    flags |= {"embed_optimiser": "sgd", "embed_rate": 0.1}
    model, brief = load_model(trained), {"embed_steps": 1}
    assert model.defaults == flags
    assert rulevec.embed(model, TASKS[0], **brief).settings.items() >= flags.items()
    settings = rulevec.embed(model, TASKS[0], preset="standard", foreground=2, **brief).settings
    assert (settings["foreground"], settings["embed_scale"], settings["embed_batch"]) == (2, 1, 2)
    assert pretrain(tmp_path / "a", preset="arc1-10m", max_scale=2).defaults == {
        "embed_scale": 2,
        "backbone_scale": 1,
    }
    assert pretrain(tmp_path / "b", fitting="none").defaults == {}


def test_starting_from_a_model_keeps_what_it_knows(trained, tmp_path):
    start = load_model(trained)
    more = [TASKS, TaskSet([mirror_task("a-new-one")])]
    model = rulevec.pretrain(
        "small", more, out=tmp_path / "a", start=start, steps=1, rate=0, muon_rate=0, task_rate=0
    )
    assert model.embeddings.backbone == start.embeddings.backbone
    assert np.array_equal(model.embeddings.vectors[1:], start.embeddings.vectors)
    with pytest.raises(RulevecError, match="width is 32 in the model"):
        pretrain(tmp_path / "b", start=start)


def test_starting_from_a_model_keeps_its_variants_and_their_embeddings(tmp_path):
    pretrain(tmp_path / "first", variants=8)
    start = load_model(tmp_path / "first")
    still = {"rate": 0, "muon_rate": 0, "task_rate": 0, "variant_rate": 0, "steps": 1}
    rows = pretrain(tmp_path / "next", start=start, variants=9, seed=1, **still).variant_rows
    assert rows.vectors[:, :8] == pytest.approx(start.variant_rows.vectors, abs=1e-6)
    assert rows.variants(TASKS.ids[0])[:8] == start.variant_rows.variants(TASKS.ids[0])


def test_a_run_that_began_without_its_starts_variants_goes_on_without_them(tmp_path):
    start = pretrain(tmp_path / "first", variants=8)
    bare, options = replace(start, variant_rows=None), {"variants": 8, "seed": 1}
    whole = pretrain(tmp_path / "whole", start=bare, **options)
    pretrain(tmp_path / "legs", start=bare, minutes=1e-9, **options)
    resumed = pretrain(tmp_path / "legs", start=start, **options)
    assert resumed.embeddings.backbone == whole.embeddings.backbone


def test_the_bundled_variant_rows_are_those_that_the_backbone_learnt(tmp_path, bundled):
    tasks, losses = load_tasks("arc1/train"), {}
    for name, start in (("kept", bundled), ("lost", replace(bundled, variant_rows=None))):
        options = {"start": start, "steps": 1, "batch": 12, "held_out": 1, "smoothing": 0}
        rulevec.pretrain("arc1-10m", tasks[::10], out=tmp_path / name, device="cpu", **options)
        losses[name] = metrics(tmp_path / name)[0]["loss"]
    assert losses["kept"] < losses["lost"] / 3


def test_a_time_budget_leaves_a_model_and_going_on_equals_an_unbroken_run(tmp_path):
    whole = pretrain(tmp_path / "whole", **BUSY)
    pretrain(tmp_path / "legs", minutes=1e-9, **BUSY)
    assert [row["step"] for row in metrics(tmp_path / "legs")] == [1]
    assert load_model(tmp_path / "legs").embeddings.backbone != whole.embeddings.backbone
    pretrain(tmp_path / "legs", **BUSY)
    assert (
        len({(tmp_path / n / "weights.safetensors").read_bytes() for n in ("whole", "legs")}) == 1
    )


def test_a_killed_run_resumes_to_the_same_files(pack, tmp_path):
    killed, whole = tmp_path / "killed/model", tmp_path / "whole/model"
    options = BUSY | {"steps": 60}
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen(
        [sys.executable, *command(pack, killed, **options)], env=os.environ | threads
    ) as child:
        while child.poll() is None and not (killed / "checkpoint.safetensors").exists():
            time.sleep(0.005)
        child.kill()
    assert child.returncode == -signal.SIGKILL
    assert not (killed / "model.json").exists()
    pretrain(killed, **options)
    pretrain(whole, **options)
    assert files_of(killed) == files_of(whole)


def test_two_ranks_under_torchrun_learn_what_one_does(pack, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {"steps": 6, "batch": 7, "variants": 3, "token_budget": 40, "check_every": 3}
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    done = subprocess.run(
        [
            sys.executable,
            *launch,
            f"--master-port={port}",
            *command(pack, tmp_path / "two", **options),
            "--json",
        ],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1])["step"] == 6  # Gloo may print before it
    one, two = pretrain(tmp_path / "one", **options), load_model(tmp_path / "two")
    np.testing.assert_allclose(two.embeddings.vectors, one.embeddings.vectors, atol=1e-3)
    for ours, theirs in zip(metrics(tmp_path / "one"), metrics(tmp_path / "two"), strict=True):
        assert theirs == pytest.approx(ours, rel=1e-3)


def test_other_settings_or_data_in_the_same_folder_are_refused_by_name(tmp_path):
    pretrain(tmp_path)
    before = files_of(tmp_path)
    with pytest.raises(RulevecError, match=r"steps 8 \(now 9\)"):
        pretrain(tmp_path, steps=9)
    with pytest.raises(RulevecError, match="started with data"):
        pretrain(tmp_path, TASKS[:2])
    assert files_of(tmp_path) == before


def test_test_pairs_are_never_learnt_from(tmp_path):
    with_answers = pretrain(tmp_path / "a")
    without = pretrain(tmp_path / "b", [task.without_answers() for task in TASKS])
    assert with_answers.embeddings.backbone == without.embeddings.backbone
    assert metrics(tmp_path / "b")[-1]["held_out_accuracy"] is None


def test_oversize_pairs_and_evaluation_tasks_are_counted_aloud(tmp_path):
    with pytest.warns(RulevecWarning, match="left out 3 pairs of 1 tasks .* 6×6; 1 tasks have no"):
        model = pretrain(tmp_path / "a", [*TASKS, mirror_task(side=7)], steps=1)
    assert model.embeddings.ids == TASKS.ids
    with pytest.warns(RulevecWarning, match="1 tasks are in ARC-AGI-1 evaluation"):
        pretrain(tmp_path / "b", [mirror_task(load_tasks("arc1/eval").ids[0])], steps=1)


def test_sets_merge_by_id_and_an_epoch_shows_each_pair_as_often_as_asked():
    recipe = resolve_recipe("small", "cpu", batch=26)
    many, few = mirror_task(pairs=21).without_answers(), mirror_task(seed=1).without_answers()
    corpus = data.gather([TaskSet([many]), TaskSet([few])], [1, 2], recipe)
    shown = sorted(sample.input for sample in data.batch(corpus, recipe, 1))
    assert corpus.ids == ["mirror"]
    assert shown == sorted(pair.input for pair in many.train[:-1] + 2 * few.train)
    assert [x for x, _, _ in corpus.held_out] == [many.train[-1].input]


def test_each_variant_has_its_own_row_and_the_identity_a_quarter_of_the_draws():
    recipe = resolve_recipe("arc1-10m", "cpu", batch=2000)
    corpus = data.gather([TASKS], [1], recipe)
    batch = data.batch(corpus, recipe, 0)
    assert np.mean([sample.row % 16 == 0 for sample in batch]) == pytest.approx(0.25, abs=0.03)
    for sample in batch[:50]:
        task, number = divmod(sample.row, 16)
        assert sample.variant == corpus.variants[task][number]
        assert (sample.input, sample.target, task) in corpus.examples


@pytest.mark.parametrize(("preset", "millions"), [("varc-18m", 17.4), ("arc1-10m", 10.6)])
def test_the_large_presets_have_their_size_and_train(tmp_path, preset, millions):
    recipe = resolve_recipe(preset, "cpu")
    backbone = ViT(Architecture(**{name: getattr(recipe, name) for name in SHAPE}))
    assert sum(w.numel() for w in backbone.parameters()) / 1e6 == pytest.approx(millions, abs=0.1)
    pretrain(tmp_path, preset=preset, steps=0, epochs=4, check_every=5)
    first, *_, last = metrics(tmp_path)
    assert last["step"] == 20
    assert last["held_out_loss"] < first["held_out_loss"]


def test_tensorboard_gets_the_same_metrics(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    pretrain(tmp_path, tensorboard=True, check_every=4)
    logged = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in logged] == pytest.approx(
        [r["loss"] for r in metrics(tmp_path)]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": [1, 2]}, "for each set"),
        ({"minutes": 0}, "above 0"),
        ({"canvas": 4}, "no pair fits"),
        ({"heads": 3}, "multiple"),
        ({"stepz": 1}, "did you mean 'steps'"),
        ({"rate": 1e30}, "diverged"),
    ],
)
def test_what_cannot_train_is_refused(tmp_path, options, message):
    with pytest.raises(RulevecError, match=message):
        pretrain(tmp_path, **options)


def test_pretraining_never_replaces_someones_model(tmp_path):
    rulevec.save_model(random_model(), tmp_path)
    with pytest.raises(RulevecError, match="holds other files"):
        pretrain(tmp_path)


def test_a_schedule_is_shortened_so_that_it_ends_in_time_at_a_rate_of_0(tmp_path, step_clock):
    def train(**options):
        settings = TINY | {"steps": 1000, "warmup": 0, "cooldown": 1, "check_every": 8}
        return rulevec.pretrain("small", TASKS, out=tmp_path, **settings, **options)

    model = train(minutes=1, finish=True)
    assert step_clock[2:] == pytest.approx([(20 - n) / 20 for n in range(2, 20)])
    assert (metrics(tmp_path)[-1]["step"], metrics(tmp_path)[-1]["steps"]) == (20, 20)
    for _ in range(2):  # it is finished, with its checkpoint and without
        assert (train().embeddings.backbone, len(step_clock)) == (model.embeddings.backbone, 20)
        (tmp_path / "checkpoint.safetensors").unlink(missing_ok=True)
    with pytest.raises(RulevecError, match="finish needs minutes"):
        train(finish=True)
