import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import SHARED, mirror_task
from hypothesis import given, strategies as st
from strategies import grids

import rulevec
from rulevec import Pair, RulevecError, Task, TaskSet, load_tasks, save_pack
from rulevec.cli.main import main
from rulevec.tasks import datasets
from rulevec.tasks.files import read_tasks
from rulevec.tasks.sets import tasks_at_hand


@given(
    st.lists(st.builds(Pair, grids(), grids()), min_size=1, max_size=3),
    st.lists(st.builds(Pair, grids(), st.none() | grids()), max_size=2),
    st.text(),
)
def test_tasks_and_labels_survive_a_pack(tmp_path_factory, train, test, id):
    path = tmp_path_factory.getbasetemp() / "round-trip.pack"
    tasks = TaskSet([Task(id, train, test), mirror_task(id + "2")], {id: (-1, 2)})
    save_pack(tasks, path)
    assert (list(load_tasks(path)), load_tasks(path).labels) == (list(tasks), tasks.labels)


def test_a_damaged_pack_is_refused(tmp_path):
    path = tmp_path / "set.pack"
    save_pack(mirror_task(), path)
    whole = path.read_bytes()
    for damaged in (whole[:-30], whole[:60] + bytes(20) + whole[80:], b""):
        path.write_bytes(damaged)
        with pytest.raises(RulevecError, match="damaged"):
            load_tasks(path)


@pytest.fixture
def published(server, tmp_path, monkeypatch):
    """A small stand-in for ConceptARC's repository, and its archive on a loopback server."""
    root = tmp_path / "checkout/ConceptARC-b22ef52"
    for seed, name in enumerate(["corpus/Copy/Copy1", "corpus/Count/Count1", "MinimalTasks/Extra"]):
        (root / name).parent.mkdir(parents=True)
        (root / f"{name}.json").write_text(json.dumps(mirror_task(seed=seed).to_json()))
    shutil.make_archive(server.folder / "archive", "zip", root.parent)
    checksum = datasets.checksum(read_tasks(root / "corpus"))
    pinned = replace(
        datasets.DATASETS["conceptarc"], url=f"{server.url}/archive.zip", checksum=checksum
    )
    monkeypatch.setitem(datasets.DATASETS, "conceptarc", pinned)
    return root


def test_a_set_is_fetched_once_with_its_concepts(published, server):
    assert load_tasks("conceptarc").labels == {"Copy1": "Copy", "Count1": "Count"}
    (server.folder / "archive.zip").unlink()
    assert load_tasks("conceptarc:Count1").labels == {"Count1": "Count"}


def test_a_wrong_download_is_refused_and_leaves_nothing(published, server, cache):
    (published / "corpus/Copy/Copy1.json").write_text(json.dumps(mirror_task(seed=7).to_json()))
    shutil.make_archive(server.folder / "archive", "zip", published.parent)
    with pytest.raises(RulevecError, match="checksum differs"):
        load_tasks("conceptarc")
    assert not list(cache.iterdir())


def test_without_the_download_a_local_copy_can_be_registered(published, server, capsys):
    def ready():
        assert main(["data", "--json"]) == 0
        return {row["name"]: row["ready"] for row in json.loads(capsys.readouterr().out)}

    (server.folder / "archive.zip").unlink()
    assert main(["data", "conceptarc"]) == 2
    assert "rulevec data conceptarc --source PATH" in capsys.readouterr().err
    assert (ready()["conceptarc"], ready()["arc1/eval"]) == (False, True)
    assert main(["data", "conceptarc", "--source", str(published)]) == 0
    capsys.readouterr()
    assert ready()["conceptarc"]


def test_re_arcs_layout_is_read_whole_and_its_oversize_pairs_leave_the_checksum(tmp_path):
    pairs = [pair.to_json() for pair in mirror_task().train]
    (tmp_path / "tasks").mkdir()
    (tmp_path / "metadata.json").write_text('{"007bbfb7": {"num_pairs": 3}}')
    found = []
    for extra in ([], [{"input": np.ones((2, 31), int).tolist(), "output": [[1]]}]):
        (tmp_path / "tasks/007bbfb7.json").write_text(json.dumps(pairs + extra))
        found.append(read_tasks(tmp_path, within="tasks"))
    assert [len(tasks["007bbfb7"].train) for tasks in found] == [3, 4]
    assert datasets.checksum(found[0]) == datasets.checksum(found[1])


@pytest.mark.skipif(not (SHARED / "data").exists(), reason="needs copies of the public sets")
@pytest.mark.parametrize(
    ("name", "tasks", "labels"), [("conceptarc", 160, 16), ("mini-arc", 149, 0)]
)
def test_the_pinned_checksums_are_those_of_the_published_files(name, tasks, labels):
    datasets.register(name, SHARED / "data" / name)
    assert (len(load_tasks(name)), len(set(load_tasks(name).labels.values()))) == (tasks, labels)


@pytest.mark.usefixtures("published")
def test_a_damaged_copy_in_the_cache_is_fetched_again():
    datasets.cached("conceptarc").write_bytes(b"cut short")
    assert load_tasks("conceptarc").ids == ("Copy1", "Count1")


def test_a_damaged_copy_is_not_fetched_for_a_picture(published, server):
    datasets.cached("conceptarc").write_bytes(b"cut short")
    (server.folder / "archive.zip").unlink()
    assert tasks_at_hand("conceptarc").ids == ()


def test_the_clean_set_is_arc2_training_less_all_that_an_evaluation_set_shares():
    clean, every = (rulevec.load_tasks(f"arc2/{name}") for name in ("clean", "train"))
    scored = [rulevec.load_tasks(f"arc{n}/eval") for n in (1, 2)]
    assert len(clean) == len(every) - 376 - 2
    assert not any(
        rulevec.overlap(clean, tasks) or set(clean.ids) & set(tasks.ids) for tasks in scored
    )
