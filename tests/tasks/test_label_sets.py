import json

import pytest
from helpers import SHARED

import rulevec
from rulevec.tasks import label_sets

IDS = rulevec.load_tasks("arc1/train").ids
TAGS = {"crop": [*IDS[:300]], "maze": [f"{IDS[0]}_v2", "00576224"], "training": [*IDS]}


def test_published_tags_are_fetched_once_without_those_that_name_a_set(server, monkeypatch):
    script = f"// Tags\r\nconst META_ARC_TAGS = {json.dumps(TAGS, indent=4)};\r\n"
    (server.folder / "meta-tags.js").write_text(script, encoding="utf-8-sig")
    monkeypatch.setattr(label_sets, "URL", server.url)
    labels = rulevec.load_labels("tags")
    assert labels == dict.fromkeys(IDS[:300], "crop") | {IDS[0]: ("crop", "maze")}
    (server.folder / "meta-tags.js").unlink()
    assert rulevec.load_labels("tags") == labels


def test_labels_of_other_tasks_are_refused(cli, tmp_path):
    (tmp_path / "mine.csv").write_text("id,label\nmine,mirror\n")
    status, _, err = cli("data", "tags", "--source", tmp_path / "mine.csv")
    assert (status, "not the tags" in err, label_sets.cached("tags").exists()) == (2, True, False)


@pytest.mark.skipif(not (SHARED / "data/labels").exists(), reason="needs a copy of the labels")
@pytest.mark.parametrize(("name", "credit"), [("categories", "Jack Cole"), ("tags", "Bonin")])
def test_a_copy_is_registered_with_its_credit(cli_json, name, credit):
    (row,) = cli_json("data", name, "--source", SHARED / f"data/labels/{name}.csv")
    assert (row["ready"], credit in row["source"]) == (True, True)
    assert len(rulevec.load_labels(name).keys() & set(IDS)) >= 399
