import csv

import numpy as np
from helpers import FIXTURES, mirror_task

import rulevec


def test_an_export_holds_both_vectors_of_a_chain(tiny, tmp_path):
    fitted = rulevec.embed(tiny, mirror_task(), depth=2, embed_steps=2).embeddings
    chain = fitted["mirror"].chain
    for name in ("e.npz", "e.csv"):
        rulevec.export_embeddings(fitted, tmp_path / name)
    assert np.array_equal(rulevec.read_embeddings(tmp_path / "e.npz")["mirror"].chain, chain)
    (row,) = csv.DictReader((tmp_path / "e.csv").read_text().splitlines())
    written = [[row[f"{name}{n}"] for n in range(16)] for name in ("first", "e")]
    assert np.array_equal(np.array(written, np.float32), chain)


def test_embeddings_2_open():
    table = rulevec.read_embeddings(FIXTURES / "formats/embeddings-2.npz")
    assert [each.chain.tolist() for each in table.values()] == [[[1, 2]], [[3, 4], [5, 6]]]
