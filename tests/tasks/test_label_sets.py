import json

import pytest
from helpers import SHARED

import rulevec
from rulevec.tasks import label_sets

IDS = rulevec.load_tasks("arc1/train").ids
TAGS = {"crop": [*IDS[:300]], "maze": [f"{IDS[0]}_v2", "00576224"], "training": [*IDS]}


def test_published_tags_are_fetched_once_without_those_that_name_a_set(server, monkeypatch):
    listed = json.dumps(TAGS, indent=4).replace('"\n    ]', '",\n    ]')  # trailing commas
    script = f"// Tags {{by Bonin}}\r\nconst META_ARC_TAGS = {listed};\r\n"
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


@pytest.mark.skipif(not (SHARED / "inputs").exists(), reason="needs the published form")
def test_the_published_script_is_read(cli_json):
    cli_json("data", "tags", "--source", SHARED / "inputs/more/tags.js")
    assert "adapt_image_to_grid" in rulevec.load_labels("tags")["09629e4f"]


@pytest.mark.parametrize("text", ["", "const TAGS = {a: run()};", "const TAGS = {1};"])
def test_other_scripts_are_refused(tmp_path, text):
    (tmp_path / "tags.js").write_text(text)
    with pytest.raises(rulevec.RulevecError, match=r"tags\.js: expected const"):
        rulevec.load_labels(tmp_path / "tags.js")


def test_a_folder_without_labels_does_not_hide_the_set_of_its_name(tmp_path, monkeypatch):
    label_sets.register("tags", dict.fromkeys(IDS[:300], "crop") | dict.fromkeys(IDS[300:], "x"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tags").mkdir()
    assert rulevec.load_labels("tags")[IDS[0]] == "crop"
