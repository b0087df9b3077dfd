from dataclasses import replace

import numpy as np
import words
from helpers import mirror_task

import rulevec


def test_words_are_counted_beside_their_controls(tiny, tmp_path, capsys, monkeypatch):
    vectors = {word.text: np.zeros(16, np.float32) for word in words.FAMILY.words}
    brief = replace(tiny, words=vectors, defaults={"embed_steps": 2})
    monkeypatch.setattr(rulevec, "load_model", lambda _: brief)
    rulevec.save_pack(mirror_task(), tmp_path / "own.pack")
    words.main((str(tmp_path / "own.pack"), "one-part"), count=1, seed=3, outcomes_in=tmp_path)
    own, family = capsys.readouterr().out.split("one-part")
    assert own.count("get words 100") == own.count("the test answer is right: 100") == 2
    assert "mismatched: 0" in own
    assert "carried out: 0" in family  # by a random backbone
