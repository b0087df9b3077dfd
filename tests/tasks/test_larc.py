import json

import pytest
from helpers import SHARED

from rulevec import RulevecError
from rulevec.cli.main import main
from rulevec.tasks import larc

TABLES = {
    "task": "task_id,task_name\n0,007bbfb7.json\n1,00d62c1b.json\n",
    "description": "description_id,description_input,description_output_grid_size,"
    "description_output\n"
    'good,You see...a pattern,The size...triples,"You must...tile it,\n[b]twice[/b]"\n'
    "lucky,a,b,c\nuseless,d,e,f\n",
    "build": "build_id,is_success\nb1,True\nb2,True\nb3,True\nb4,False\n",
    "join": "task_id,description_id,build_id\n0,good,b1\n0,good,b2\n0,lucky,b3\n1,useless,b4\n"
    "1,useless,\n",
}
BEST = {"007bbfb7": "You see a pattern. The size triples. You must tile it, [b]twice[/b]."}


@pytest.fixture
def published(server, monkeypatch):
    for name, text in TABLES.items():
        (server.folder / f"{name}.csv").write_text(text, encoding="utf-8-sig", newline="\r\n")
    monkeypatch.setattr(larc, "URL", server.url)
    monkeypatch.setattr(larc, "CHECKSUM", larc.checksum(BEST))
    return server.folder


def test_the_description_that_helped_most_people_is_fetched_and_shown(published, capsys):
    assert larc.descriptions() == {}
    assert main(["data", "larc"]) == 0
    assert larc.descriptions() == BEST
    command = ["similar", "arc1/train:007bbfb7", "--embed-steps=1", "--top=400", "--device=cpu"]
    capsys.readouterr()
    assert main([*command, "--json"]) == 0
    described = [n for n in json.loads(capsys.readouterr().out)["007bbfb7"] if "credit" in n]
    assert [(n["description"], n["credit"]) for n in described] == [(*BEST.values(), larc.CREDIT)]
    assert main(command) == 0
    out = capsys.readouterr().out
    assert "[b]twice[/b]" in out
    assert (larc.CREDIT in out, "neighbour's own rule" in out) == (True, True)
    far = ["similar", "arc1/train:25ff71a9", "--top=999"]  # for which it is a distant neighbour
    for flags in ([], ["--json"]):
        assert main([*far, "--embed-steps=1", *flags]) == 0
        out = capsys.readouterr().out
        assert ("007bbfb7" in out, "twice" in out) == (True, False)


@pytest.mark.parametrize("text", ["other,columns\n1,2\n", TABLES["build"].replace("True", "False")])
def test_other_tables_are_refused_and_leave_the_cache_alone(published, text):
    larc.register(published)
    (published / "build.csv").write_text(text)
    with pytest.raises(RulevecError, match="not the published"):
        larc.register(published)
    assert larc.descriptions() == BEST


def test_damaged_descriptions_cost_a_warning_and_not_the_answer(cli):
    larc.cached().write_text('{"format": ')
    status, out, err = cli("similar", "arc1/train:007bbfb7", "--embed-steps=1", "--json")
    assert (status, list(json.loads(out))) == (0, ["007bbfb7"])
    assert "run rulevec data larc again" in err


@pytest.mark.skipif(not (SHARED / "data/larc").exists(), reason="needs a copy of LARC")
def test_the_published_tables_pass_the_checksum():
    assert len(larc.register(SHARED / "data/larc")) == 364
