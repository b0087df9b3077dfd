"""Finished work survives mistakes, and any mistake is one line."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import fields, is_dataclass, replace
from itertools import count
from typing import Annotated, get_args, get_origin, get_type_hints

import numpy as np
import pytest
from helpers import FIXTURES, INPUTS, files_of, fit, mirror_task, random_model

import rulevec
from rulevec.cli.main import COMMANDS
from rulevec.display import figures
from rulevec.optim import Optimizing

MIRROR = INPUTS / "mirror.json"
TINY = [
    "--canvas=12",
    "--patch=2",
    "--width=8",
    "--depth=1",
    "--mlp=8",
    "--batch=2",
    "--variants=2",
]


@pytest.fixture
def pretrain(cli, tmp_path):
    return lambda *more: cli("pretrain", "small", "--data", MIRROR, "--out", tmp_path, *TINY, *more)


@pytest.mark.parametrize("checkpoint", ["kept", "deleted"])
def test_a_finished_model_stays_unless_it_is_to_be_replaced(pretrain, tmp_path, checkpoint):
    pretrain("--steps=4")
    if checkpoint == "deleted":
        (tmp_path / "checkpoint.safetensors").unlink()
    before = files_of(tmp_path)
    status, out, _ = pretrain("--steps=4", "--minutes=0.00001")
    assert (status, "Step 4 of 4" in out, files_of(tmp_path)) == (0, True, before)
    assert (pretrain("--steps=5")[0], files_of(tmp_path)) == (2, before)
    assert "Step 5 of 5" in pretrain("--steps=5", "--replace")[1]
    assert rulevec.load_model(tmp_path)


@pytest.mark.parametrize("command", ["pretrain", "finetune"])
def test_a_replacement_that_stopped_before_its_first_check_goes_on(tiny, tmp_path, command):
    def train(seed, **options):
        task, options = mirror_task("new", seed), {"out": tmp_path, "steps": 3, **options}
        if command == "pretrain":
            return rulevec.pretrain("small", task, width=8, depth=1, **options)
        start = replace(tiny, defaults={"embed_steps": 1})
        return rulevec.finetune(start, task, old=[mirror_task(id) for id in "abc"], **options).model

    def stop(done, *_):
        if done == 1:
            raise KeyboardInterrupt

    old = train(0).embeddings.backbone
    with pytest.raises(KeyboardInterrupt):
        train(1, replace=True, progress=stop)
    assert rulevec.load_model(tmp_path).embeddings.backbone == old
    new = train(1).embeddings.backbone
    assert old != new == rulevec.load_model(tmp_path).embeddings.backbone
    assert new in (tmp_path / "README.md").read_text(encoding="utf-8")


def test_the_same_command_goes_on_although_it_says_replace(pretrain, tmp_path):
    pretrain("--steps=3")
    for step in (1, 2):
        assert f"Step {step} of 4" in pretrain("--steps=4", "--minutes=1e-9", "--replace")[1]
    (tmp_path / "checkpoint.safetensors").write_bytes(b"damaged")
    assert "Step 1 of 4" in pretrain("--steps=4", "--minutes=1e-9", "--replace")[1]


def test_a_replaced_model_keeps_no_variants_of_the_old_one(pretrain, tmp_path):
    pretrain("--steps=1")
    pretrain("--steps=1", "--variants=1", "--replace")
    assert rulevec.load_model(tmp_path).variant_rows is None


@pytest.mark.parametrize("command", [["finetune"], ["pretrain", "small"]])
@pytest.mark.parametrize("flags", [[], ["--replace"]])
def test_training_never_replaces_the_model_that_it_starts_from(
    pretrain, cli, tmp_path, command, flags
):
    pretrain("--steps=1")
    before, other = files_of(tmp_path), INPUTS / "other/gravity.json"
    status, _, err = cli(
        *command, "--data", other, "--model", tmp_path, "--out", f"{tmp_path}/.", *flags
    )
    assert (status, "is an input" in err, "--replace" in err) == (2, True, False)
    assert files_of(tmp_path) == before


WRITERS = {
    "fit": lambda model, path: rulevec.save_fitted(fit(model), path),
    "e.csv": lambda model, path: rulevec.export_embeddings(model.embeddings, path),
    "e.npz": lambda model, path: rulevec.export_embeddings(model.embeddings, path),
    "t.pack": lambda model, path: rulevec.save_pack(mirror_task(), path),
    **dict.fromkeys(
        ("p.png", "p.svg", "p.pdf"), lambda _, path: figures.save(figures.panels(1, 1)[0], path)
    ),
    "r.html": lambda model, path: rulevec.report(out=path, model=model),
}
OTHERS = [
    INPUTS / "public/labels-many.csv",
    FIXTURES / "formats/library-1.npz",
    FIXTURES / "formats/model-2/weights.safetensors",
]


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_is_replaced_only_by_one_of_its_kind(tiny, tmp_path, name):
    path = tmp_path / name
    for other in OTHERS:
        shutil.copy(other, path)
        with pytest.raises(rulevec.RulevecError, match="exists and is not"):
            WRITERS[name](tiny, path)
        assert path.read_bytes() == other.read_bytes()
    path.write_bytes(b"")
    for _ in range(2):
        WRITERS[name](tiny, path)
        assert path.stat().st_size


@pytest.mark.parametrize("name", ["weights.safetensors", "exposure.json"])
def test_a_model_is_not_saved_over_other_files(tiny, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(rulevec.RulevecError, match=name):
        rulevec.save_model(tiny, tmp_path)
    assert list(files_of(tmp_path).values()) == [b"mine"]


@pytest.mark.parametrize(("command", "count"), [("solve", 4), ("embed", 1)])
def test_work_that_is_not_printed_is_kept_and_resumed(
    cli, cache, tmp_path, monkeypatch, command, count
):
    rulevec.save_pack([mirror_task(str(n), n) for n in range(count)], tmp_path / "t.pack")
    model = ["--model", FIXTURES / "formats/model-2", "--embed-steps=1", "--backbone-steps=1"]
    _, out, err = cli(command, tmp_path / "t.pack", *model)
    (folder,) = (cache / "runs").iterdir()
    assert (str(folder) in out, str(folder) in err) == (True, True)
    assert len(rulevec.load_run(folder).embeddings) == count
    assert str(folder) not in cli(command, tmp_path / "t.pack", *model, "--seed=1")[1]
    monkeypatch.setattr(Optimizing, "step", lambda *_: pytest.fail("it was fitted again"))
    assert cli(command, tmp_path / "t.pack", *model)[1] == out


@pytest.mark.parametrize(("name", "form"), [("t.json.gz", b"[%b[]]"), ("t.jsonl.gz", b"{}%b")])
def test_a_small_gzip_of_very_many_items_is_refused_unread(cli, tmp_path, monkeypatch, name, form):
    unit = b"\n" if "jsonl" in name else b"[],"
    (tmp_path / name).write_bytes(gzip.compress(form % (unit * 8_000_001), 1))
    monkeypatch.setattr(json, "loads", lambda *_, **__: pytest.fail("it was parsed"))
    status, _, err = cli("show", tmp_path / name)
    assert (status, "over the limit of 8,000,000" in err) == (2, True)


def test_an_unfinished_model_without_its_checkpoint_is_not_begun_again(pretrain, tmp_path):
    pretrain("--steps=4", "--minutes=1e-9")
    (tmp_path / "checkpoint.safetensors").unlink()
    before = files_of(tmp_path)
    status, _, err = pretrain("--steps=4")
    assert (status, "--replace" in err, files_of(tmp_path)) == (2, True, before)


@pytest.mark.parametrize("name", ["checkpoint", "variants"])
def test_zeroed_bytes_in_a_file_of_tensors_are_noticed(pretrain, cli, tmp_path, name):
    pretrain("--steps=4", "--minutes=1e-9")
    path = tmp_path / f"{name}.safetensors"
    data = path.read_bytes()
    first = 8 + int.from_bytes(data[:8], "little")
    path.write_bytes(data[:first] + bytes(40) + data[first + 40 :])
    status, _, err = (
        pretrain("--steps=4") if name == "checkpoint" else cli("embed", MIRROR, "--model", tmp_path)
    )
    assert (status, f"{name}.safetensors: damaged" in err) == (2, True)


def test_a_last_step_that_diverges_leaves_no_model(pretrain, tmp_path):
    status, _, err = pretrain("--steps=1", "--rate=1e30")
    assert (status, "diverged at step 1" in err) == (2, True)
    assert list(map(str, files_of(tmp_path))) == ["pretraining.json"]


def test_divergence_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    def spoil(done, steps, metrics):
        if done == 2:
            kept.update(files_of(tmp_path))
            scale = Optimizing.scale_rates
            monkeypatch.setattr(Optimizing, "scale_rates", lambda self, _: scale(self, 1e35))

    kept, recipe = {}, {"width": 8, "depth": 1, "steps": 9, "check_every": 1}
    with pytest.raises(rulevec.RulevecError, match="diverged at step 3"):
        rulevec.pretrain("small", mirror_task(), out=tmp_path, progress=spoil, **recipe)
    assert files_of(tmp_path) == kept


@pytest.mark.parametrize("command", ["solve", "embed", "similar"])
def test_a_run_in_which_every_task_fails_has_status_2(cli, command):
    model = ["--model", FIXTURES / "formats/model-2", "--embed-steps=3", "--backbone-steps=1"]
    status, _, err = cli(command, MIRROR, *model, "--embed-rate=1e38")
    assert (status, "error: no task was" in err, "diverged" in err) == (2, True, True)


def test_a_pack_is_not_replaced_by_a_part_of_itself(cli, tmp_path):
    path = tmp_path / "all.pack"
    rulevec.save_pack([mirror_task("a"), mirror_task("b", 1)], path)
    assert cli("pack", f"{path}:a", "--out", path)[0] == 2
    assert rulevec.load_tasks(path).ids == ("a", "b")


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_console_without_unicode_gets_the_grids(tmp_path, encoding):
    rulevec.save_pack(mirror_task("规则"), tmp_path / "t.pack")
    command = [sys.executable, "-m", "rulevec", "show", tmp_path / "t.pack"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": encoding}, capture_output=True
    )
    assert (done.returncode, done.stdout.count(b" > "), done.stderr) == (0, 4, b"")


def numbers_in(annotation):
    if get_origin(annotation) is Annotated:
        return numbers_in(get_args(annotation)[0])
    return {annotation} & {int, float} or set().union(*map(numbers_in, get_args(annotation)))


def numeric_flags(command):
    hints = get_type_hints(command, include_extras=True)
    for each in fields(command):
        if is_dataclass(hints[each.name]):
            yield from numeric_flags(hints[each.name])
        else:
            yield from (
                (each.name.replace("_", "-"), kind) for kind in numbers_in(hints[each.name])
            )


EXTREMES = {
    int: [-(10**30), -1, 0, 2**31, 2**64, 10**400],
    float: ["-inf", -1, 0, 1e-300, 1e38, 1e300, "inf", "nan"],
}


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    """For each command that has a numeric flag, arguments with which it is quick."""
    folder = tmp_path_factory.mktemp("flags")
    model, tasks, run = folder / "model", folder / "tasks.pack", folder / "run"
    rulevec.save_model(random_model(depth=1), model)
    rulevec.save_model(
        replace(random_model(depth=1), defaults={"embed_steps": 1}), folder / "brief"
    )
    some = rulevec.TaskSet(
        [mirror_task(id, seed) for seed, id in enumerate("abcdef")],
        dict(zip("abcdef", [1, 2] * 3, strict=True)),
    )
    rulevec.save_pack(some, tasks)
    rulevec.solve(rulevec.load_model(model), some, out=run, embed_steps=1, backbone_steps=1)
    fitting = [f"--model={model}", "--embed-steps=1", "--backbone-steps=1", "--views=1"]
    fit = ("solve", "embed", "similar", "explain", "audit")
    return {name: [f"{tasks}:a", *fitting] for name in fit} | {
        "library": ["--sets=mini-arc", *fitting],
        "apply": ["a", "--to=[[1]]", f"--model={model}"],
        "compare": [run, run, f"--tasks={tasks}"],
        "rerank": [
            INPUTS / "public/votes",
            f"--tasks={INPUTS}/public/tasks.json",
            "--out=new",
            *fitting,
        ],
        "pretrain": ["small", f"--data={tasks}", "--out=new", "--steps=1", *TINY],
        "finetune": [
            f"--data={tasks}:d",
            f"--old={tasks}:a",
            f"--model={folder}/brief",
            "--out=new",
            "--steps=1",
        ],
        "generate": ["Zoom 2 times", "--out=new.json"],
        "probe": [run, f"--labels={tasks}", "--folds=2", "--regression"],
        "retrieval": [run, f"--among={run}"],
        "project": [run, "--json"],
        "reproduce": ["lucd", "--out=new", "--scale=toy"],
        "bench": [f"--models={model}", "--work=backbone", "--seconds=1e-9"],
    }


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name", [name for name, command in COMMANDS.items() if list(numeric_flags(command))]
)
def test_an_extreme_number_works_or_gives_one_line(
    name, arguments, cli, cache, tmp_path, monkeypatch
):
    def step(*given, real=Optimizing.step):
        if next(taken) > 4:  # it works, and would go on for long
            raise KeyboardInterrupt
        return real(*given)

    rulevec.save_pack([mirror_task()], cache / "mini-arc.pack")
    if name == "audit":
        assert cli("library", *arguments["library"])[0] == 0
    monkeypatch.setattr(Optimizing, "step", step)
    rng, flaws = np.random.default_rng(int(os.environ.get("FLAGS_SEED", 0))), []
    for flag, kind in numeric_flags(COMMANDS[name]):
        for choice in rng.permutation(len(EXTREMES[kind]))[: int(os.environ.get("FLAGS_EACH", 2))]:
            taken, given = count(), f"--{flag}={EXTREMES[kind][choice]}"
            (folder := tmp_path / f"{flag}{choice}").mkdir()
            monkeypatch.chdir(folder)
            if name == "library":
                shutil.rmtree(cache / "libraries", ignore_errors=True)
            try:
                status, out, err = cli(name, *arguments[name], given)
            except Exception as error:
                flaws.append((given[:40], repr(error)[:200]))
                continue
            last = err.rstrip().rpartition("\n")[2]
            named = f"--{flag} must be" in last or " must be " not in last or "multiple" in last
            named = named or "steps must be above 0, or else" in last
            if status == 0 and (given.endswith("nan") or re.search(r"(?i)\b(nan|inf)\b", out)):
                flaws.append((given[:40], "it went on without a number"))
            if status == 2 and not (last.startswith("rulevec: error: ") and named):
                flaws.append((given[:40], last[:200]))
    assert not flaws, "\n".join(map(str, flaws))


@pytest.mark.parametrize("buffered", ["", "1"])
@pytest.mark.parametrize("arguments", [["explain", "--help"], ["--version"], ["show", MIRROR]])
def test_a_reader_that_has_left_causes_no_traceback(arguments, buffered):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "rulevec", *arguments]
    environment = os.environ | {"PYTHONUNBUFFERED": buffered}
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=environment)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
