"""Work that a user's code began is resumed only while that code is unchanged."""

import json
import os
import runpy
import subprocess
import sys
import threading

import pytest
import torch
import torch.nn.functional as F
from helpers import BRIEF, files_of, mirror_task

import rulevec
from rulevec import RulevecError, RulevecWarning
from rulevec.model.backbones import frozen_copy
from rulevec.model.model import assemble
from rulevec.runner.code import identify_code

TASKS = [mirror_task(id, seed) for seed, id in enumerate("abcd")]
NET = """
import torch
from layers import squash

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.symbols, self.head = torch.nn.Embedding(12, 8), torch.nn.Linear(8, 12)

    def forward(self, canvas, embedding):
        x = self.symbols(canvas) + 0.01 * embedding[:, None, None]
        return self.head(squash(x)).movedim(-1, 1)
"""
LAYERS = "def squash(x):\n    return x.tanh()\n"
LOSS = """
import dataclasses, enum, functools, scipy.special, torch

SMOOTHING, NAMES, calls = 0.1, {"a", "b", "c"}, [0]

class Kind(enum.Enum):
    SOFT = 1

@dataclasses.dataclass
class Weights:
    late: float = 2.0
    table: list = dataclasses.field(default_factory=list)

    @property
    def scale(self):
        return 1 if calls[0] < 4 else self.late

@functools.cache
def offset():
    return float(scipy.special.expit(0.5)) * len(NAMES) * Kind.SOFT.value

@torch.enable_grad()
def loss(logits, targets):
    calls[0] += 1
    mean = torch.nn.functional.cross_entropy(logits, targets, label_smoothing=SMOOTHING)
    return Weights().scale * mean + offset()
"""


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])


def write_net(folder, net=NET, layers=LAYERS):
    folder.mkdir(exist_ok=True)
    (folder / "net.py").write_text(net)
    (folder / "layers.py").write_text(layers)
    return f"{folder / 'net.py'}:Net"


def model_of(name):
    backbone = frozen_copy(rulevec.import_backbone(name))
    return assemble("own", backbone, 6, ["a", "b"], torch.eye(2, 8))


def loss_of(source, tmp_path):
    (tmp_path / "loss.py").write_text(source)
    return runpy.run_path(str(tmp_path / "loss.py"))["loss"]


def test_a_backbone_is_imported_by_its_path_with_the_files_beside_it(tmp_path):
    given = torch.zeros(1, 2, 2, dtype=torch.long), torch.ones(1, 8)
    a = rulevec.import_backbone(write_net(tmp_path / "a"))
    b = rulevec.import_backbone(write_net(tmp_path / "b", NET.replace("return ", "return 2 * ")))
    c = rulevec.import_backbone(write_net(tmp_path / "c", layers=LAYERS.replace("x.t", "0 * x.t")))
    assert torch.equal(b(*given), 2 * a(*given))
    assert torch.equal(c(*given)[0, :, 0, 0], c.head.bias)
    with pytest.raises(RulevecError, match="no file"):
        rulevec.import_backbone(f"{tmp_path}/missing/net.py:Net")


@pytest.mark.parametrize(
    "edit",
    [
        {"net": NET.replace("0.01 *", "0.012 *")},
        {"net": NET.replace("(canvas) +", "(canvas).detach() +")},
        {"layers": LAYERS.replace("x.tanh()", "1.001 * x.tanh()")},
    ],
)
def test_an_edited_backbone_is_refused_even_if_its_logits_hardly_change(tmp_path, edit):
    def embed(tasks, **files):
        model = model_of(write_net(tmp_path / "code", **files))
        return rulevec.embed(model, tasks, out=tmp_path / "run", **BRIEF)

    embed(TASKS[:1])
    before = files_of(tmp_path / "run")
    with pytest.raises(RulevecError, match=r"custom backbone Net .* another folder"):
        embed(TASKS, **edit)
    assert files_of(tmp_path / "run") == before
    assert len(embed(TASKS, net=f"# A comment changes nothing.\n{NET}").results) == 4


def test_the_cache_never_answers_for_an_own_backbone(cli, tmp_path):
    name = write_net(tmp_path / "code")
    rulevec.save_model(model_of(name), tmp_path / "model")
    rulevec.save_pack(TASKS, tmp_path / "t.pack")
    flags = ["--model", tmp_path / "model", "--backbone", name, "--embed-steps=2", "--json"]
    first, second = (json.loads(cli("embed", tmp_path / "t.pack", *flags)[1]) for _ in range(2))
    assert first["run"] != second["run"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("2.0", "3.0"), ("< 4", "< 5"), ("0.1,", "0.2,"), ("0.5", "0.6"), ("T = 1", "T = 2")],
)
def test_a_loss_is_refused_after_an_edit_to_anything_that_it_uses(tiny, tmp_path, old, new):
    def embed(tasks, source):
        loss = loss_of(source, tmp_path)
        return rulevec.embed(tiny, tasks, loss=loss, out=tmp_path / "run", **BRIEF)

    embed(TASKS[:1], LOSS)
    with pytest.raises(RulevecError, match="custom loss"):
        embed(TASKS, LOSS.replace(old, new))
    assert len(embed(TASKS, LOSS + "\nunrelated = 1\n").results) == 4


def test_another_process_knows_the_same_code(tmp_path):
    here = identify_code(loss_of(LOSS, tmp_path))
    script = LOSS + "from rulevec.runner.code import identify_code; print(identify_code(loss))"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).split() == [
        word.encode() for word in here.split()
    ]


def test_code_that_refers_to_the_model_resumes_in_the_same_process(tmp_path, tiny):
    model = assemble("fresh", tiny.backbone, tiny.canvas, "ab", torch.eye(2, 16))

    def optimizer(tensors):
        return torch.optim.SGD(tensors, lr=model.spread)

    for count in (1, 2):
        run = rulevec.embed(model, TASKS[:count], optimizer=optimizer, out=tmp_path, **BRIEF)
    assert len(run.results) == 2


def test_code_that_cannot_be_compared_runs_but_is_not_resumed(tiny, tmp_path):
    lock = threading.Lock()

    def loss(logits, targets):
        with lock:
            return F.cross_entropy(logits, targets)

    remedy = "cannot be resumed.*values that can be pickled"
    with pytest.warns(RulevecWarning, match=remedy):
        rulevec.embed(tiny, TASKS[:1], loss=loss, out=tmp_path, **BRIEF)
    with pytest.warns(RulevecWarning), pytest.raises(RulevecError, match="another folder"):
        rulevec.embed(tiny, TASKS, loss=loss, out=tmp_path, **BRIEF)


def test_an_older_record_of_code_opens_but_is_not_resumed(tiny, tmp_path):
    rulevec.embed(tiny, TASKS[:1], loss=F.cross_entropy, out=tmp_path, **BRIEF)
    older = {"version": 3, "custom": {"loss": "cross_entropy 0123abcd"}}
    manifest = tmp_path / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | older))
    assert list(rulevec.load_run(tmp_path).results) == ["a"]
    with pytest.raises(RulevecError, match=r"earlier rulevec.*cannot be compared"):
        rulevec.embed(tiny, TASKS, loss=F.cross_entropy, out=tmp_path, **BRIEF)


@pytest.mark.parametrize("command", ["pretrain", "continue"])
def test_training_refuses_an_edited_backbone_and_leaves_the_model(cli, tmp_path, command):
    rulevec.save_pack(TASKS, tmp_path / "t.pack")
    name, out = write_net(tmp_path / "code"), tmp_path / "model"
    flags = ["--data", tmp_path / "t.pack", "--out", out, "--steps=2", "--canvas=6", "--width=8"]
    if command == "continue":
        rulevec.save_model(model_of(name), tmp_path / "start")
        flags += ["--model", tmp_path / "start"]
    for _ in range(2):
        assert cli("pretrain", "small", "--backbone", name, *flags)[0] == 0
    before = files_of(out)
    write_net(tmp_path / "code", NET.replace("0.01 *", "0.012 *"))
    status, _, err = cli("pretrain", "small", "--backbone", name, *flags)
    assert (status, "backbone Net" in err, files_of(out)) == (2, True, before)


def test_a_backbone_from_a_file_reaches_worker_processes(tmp_path):
    pytest.importorskip("distributed")
    model = model_of(write_net(tmp_path / "code"))
    here, there = (rulevec.embed(model, TASKS[0], workers=n, **BRIEF).embeddings for n in (0, 1))
    assert there.vectors == pytest.approx(here.vectors, abs=1e-5)
