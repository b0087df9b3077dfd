import pytest

from rulevec import RulevecError, load_labels


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    return load_labels(tmp_path / "labels.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        'id,label\n007,"é, f"\nb,g\n',
        "My labels\r\n\r\nLabel;Task ID;\r\né, f;007;\r\n;;\r\ng;b;\r\n",
        "id;label;notes\n007;e\u0301, f;checked\nb;g;\n",
        "ID\tconcept\n 007 \té, f\nunlabelled\t\nb\tg",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == {"007": "é, f", "b": "g"}


def test_several_columns_make_one_label(tmp_path):
    assert read(tmp_path, "id,x,y\na,1,-2\nb,Copy,\n") == {"a": ("1", "-2"), "b": "Copy"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,left\nb,right\n", "no row of headings"),
        ("id,label\n", "has no labels"),
        ("id,x,y\na,1,2\na,2,1\n", "'a' has a second label"),
        ("id,label\n,left\n", "row 2 has a label but no id"),
        ("id,label\nflip,left,x\n", "row 2 has more cells"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, text, message):
    with pytest.raises(RulevecError, match=message):
        read(tmp_path, text)


def test_a_set_without_labels_says_so():
    with pytest.raises(RulevecError, match="has no labels"):
        load_labels("arc1/train")
