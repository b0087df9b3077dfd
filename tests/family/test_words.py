"""What the words mean, and how a user adds one."""

from contextlib import suppress

import numpy as np
import pytest

import rulevec
from rulevec import Family, Grid, RulevecError
from rulevec.family.words import UndefinedError

FAMILY = Family()


def grid(text):
    return Grid([[int(cell) for cell in row] for row in text.replace(".", "0").split()])


SCENE = "11... 11..2 ..... .333. ....."
RINGS = "111.... 1.1.22. 111.22. ......."

SELECTED = [
    ("every object", SCENE, SCENE),
    ("the red cells", SCENE, "..... ....2 ..... ..... ....."),
    ("all but the blue cells", SCENE, "..... ....2 ..... .333. ....."),
    ("the cells of the rarest colour", "112 331 ..3", "..2 ... ..."),
    ("the largest object", SCENE, "11... 11... ..... ..... ....."),
    ("the largest object", "11.22 ....3", "11.22 ....."),
    ("all but the smallest object", SCENE, "11... 11... ..... .333. ....."),
    ("the bottommost object", SCENE, "..... ..... ..... .333. ....."),
    ("the widest object", SCENE, "..... ..... ..... .333. ....."),
    ("the single cells", "1..1 .1.. ...2", "...1 .... ...2"),
    ("the objects of three cells", SCENE, "..... ..... ..... .333. ....."),
    ("the objects away from the edge", SCENE, "..... ..... ..... .333. ....."),
    ("the objects with a hole", RINGS, "111.... 1.1.... 111.... ......."),
    ("the objects that are solid rectangles", RINGS, "....... ....22. ....22. ......."),
    ("the objects that are not symmetric", "1..22 11...", "1.... 11..."),
    ("the vertical lines", "1.22 1...", "1... 1..."),
    ("the objects whose shape occurs once", "11.22.3", "......3"),
    ("the objects that touch red", "112.33", "11...."),
    ("the objects inside another", "111. 1213 111.", ".... .2.. ...."),
    ("the figures of several colours", "12.33", "12..."),
    ("the figures that contain green", "12.34", "...34"),
    ("the cells in the right half", "123 456", "..3 ..6"),
]

MEANINGS = [
    ("Move the red cells 1 down", "21 .3", ".1 23"),
    ("Move every object 1 up and 2 right", "... 12.", "..1 ..."),
    ("Copy the blue cells 1 right", "1.12", "1112"),
    ("Slide the blue cells right until blocked", "1...2 1....", "...12 ...1."),
    ("Slide the red cells against the other objects", "2..1 ....", "..21 ...."),
    ("Paint the largest object grey", "11.2", "55.2"),
    ("Paint the rest in the main colour of the largest object", "11.2", "11.1"),
    ("Paint the grey cells like the nearest other object", "15..5.2", "11..2.2"),
    ("Exchange the two colours within every object", "112.3", "221.3"),
    ("Delete the single cells", "11.2", "11.."),
    ("Crop to the largest object", SCENE, "11 11"),
    ("Crop to the inside of the blue cells", "111. 121. 111.", "2"),
    ("Grow every object at the sides", "... .1. ...", ".1. 111 .1."),
    ("Outline every object at the corners in red", "... .1. ...", "2.2 .1. 2.2"),
    ("Hollow out every object", "111. 111. 111.", "111. 1.1. 111."),
    ("Fill the holes of every object with yellow", ".1. 1.1 .1.", ".1. 141 .1."),
    ("Fill the box of every object with red", "1.. 11.", "12. 11."),
    ("Mark the centre of every object in red", "111. 111. 111.", "111. 121. 111."),
    ("Flip every object in place, left to right", "1... 11..", ".1.. 11.."),
    ("Unfold every object right", "12...", "1221."),
    ("Cast rays down from every object", ".1 2. ..", ".1 21 21"),
    ("Connect equal colours among every object along the rows", "1..1 1..2", "1111 1..2"),
    ("Flood the background from the red cells", "2.1. ..1.", "221. 221."),
    ("Stamp the largest object on the single cells", "111.... .....2.", "111.... ....111"),
    ("Give a square of 2 in the main colour of every object", "112.", "11 11"),
    ("Count the red cells in a diagonal of cells", "2.2.1", "2. .2"),
    ("Leave the grid as it is", "12", "12"),
    ("Roll the grid 1 right", "123", "312"),
    ("Let every cell fall down", "12 3. ..", ".. 1. 32"),
    ("Complete the symmetry left to right", "12..", "1221"),
    ("Reflect the left half onto the other", "12345", "12321"),
    ("Exchange the left and right halves", "12345", "45312"),
    ("Crop to the bottom right quarter", "1234 5678", "78"),
    (
        "Mark in red the cells that are set in exactly one of the left and right halves",
        "11.53..",
        ".2.",
    ),
    ("Lay the right half over the other", "112.", "21"),
    ("Crop to the fullest panel", "1.522 ..5.2", "22 .2"),
    ("Shrink each panel to one cell", "1.522 ..5.2", "12"),
    ("Continue the pattern into its gaps", "1212 1..2", "1212 1212"),
    ("Drop the empty rows and columns", "1.2 ... 3..", "12 3."),
    ("Shrink the grid to a half", "1122 1122", "12"),
    ("Draw the falling diagonal in red", "1. ..", "2. .2"),
    ("Mirror top to bottom", "12 34", "34 12"),
    ("Turn the grid a quarter clockwise", "12 34", "31 42"),
    ("Mirror about the rising diagonal", "12 34", "42 31"),
    ("Zoom 2 times across", "12", "1122"),
    ("Tile the grid 2 times down", "12", "12 12"),
    ("Add a mirror image left", "12", "2112"),
    ("Put a copy of the grid in each of its cells", "1. 11", "1... 11.. 1.1. 1111"),
    ("Frame the grid in red", "1", "222 212 222"),
    ("Turn blue into red and turn red into blue", "123", "213"),
    ("Exchange black and the commonest other colour", "11.2", "..12"),
    ("Move the red cells 1 down, then mirror left to right", "2.1 ...", "1.. ..2"),
    ("Move every object 1 right", "8188 8888", "8818 8888"),  # on an azure background
]


@pytest.mark.parametrize(("selector", "before", "after"), SELECTED)
def test_a_selector_picks_the_cells_that_it_names(selector, before, after):
    assert FAMILY.parse(f"Keep only {selector}")(grid(before)) == grid(after)


@pytest.mark.parametrize(("sentence", "before", "after"), MEANINGS)
def test_a_rule_does_what_its_sentence_says(sentence, before, after):
    assert FAMILY.parse(sentence)(grid(before)) == grid(after)


@pytest.mark.parametrize(
    ("sentence", "cells"),
    [("Crop to the red cells", "1."), ("Trim the border", "12"), ("Zoom 3 times", "1" * 11)],
)
def test_a_rule_gives_none_where_it_has_no_meaning(sentence, cells):
    assert FAMILY.parse(sentence)(grid(cells)) is None


@pytest.mark.parametrize("text", [".", "1", "1. .2", "121", ".. .. ..", "1 . 2"])
def test_no_word_fails_on_a_degenerate_grid(text):
    cells, defined = np.asarray(grid(text)), 0
    for word in FAMILY.words:
        for mask in ([cells > 0], [cells > 9]) if word.kind == "action" else ([],):
            with suppress(UndefinedError):
                defined += word(cells, *mask).ndim == 2
    assert defined > len(FAMILY.words)


def test_one_function_adds_a_word_that_joins_the_others_in_sentences():
    @rulevec.word("action", "darken {it} by {steps}", steps={"one": 1, "two": 2})
    def paint(grid, mask, steps):  # A built-in function has this name too.
        grid[mask] += steps
        return grid

    family = Family([paint])
    assert family.words == Family(paint).words == (*FAMILY.words, *paint)
    sentence = "Darken the blue cells by two, then mirror left to right"
    assert family.parse(sentence)(grid("1.2")) == grid("2.3")
    assert list(family.tasks(sentence).labels.values()) == [sentence]
    assert len(family.stems["action"]) == len(FAMILY.stems["action"]) + 1


def test_a_selector_that_changes_its_grid_harms_nothing():
    @rulevec.word("selector", "the odd cells")
    def odd(grid):
        grid %= 2
        return grid

    assert Family(odd).parse("Delete the odd cells")(grid("1234")) == grid(".2.4")


@pytest.mark.parametrize(
    ("kind", "text", "arguments", "cause"),
    [
        ("verb", "blur", {}, "kind must be one of"),
        ("action", "blur", {}, "these fields: {it}"),
        ("turn", "blur {it}", {}, "these fields: none"),
        ("turn", "blur", {"n": {"two": 2}}, "these fields: {n}"),
        ("turn", "blur {n}", {"n": [1, 2]}, "n must map names to values"),
        ("turn", "blur {", {}, "the text 'blur {'"),
        ("turn", "blur then fade", {}, "no 'then'"),
        ("turn", "blur", {"weight": 0}, "weight must be"),
        ("turn", "blur {n}", {"n": {"two": 2}}, r"must take \(grid, n\)"),
        ("action", "blur {it}", {}, r"must take \(grid, mask\)"),
        ("turn", "trim the border", {}, "already has the word"),
        ("turn", "Trim the border", {}, "already has the word"),
    ],
)
def test_a_faulty_definition_is_refused_with_its_cause(kind, text, arguments, cause):
    with pytest.raises(RulevecError, match=cause):
        Family(rulevec.word(kind, text, **arguments)(lambda grid: grid))


@pytest.mark.parametrize(
    ("kind", "function", "cause"),
    [
        ("turn", lambda grid: None, "rows and columns"),
        ("turn", lambda grid: grid[0], "rows and columns"),
        ("turn", lambda grid: [[1], [1, 2]], "rows and columns"),
        ("turn", lambda grid: grid + 10, "colours from 0 to 9"),
        ("turn", lambda grid: grid.astype(int) + 256, "colours from 0 to 9"),
        ("turn", lambda grid: grid + 0.5, "colours from 0 to 9"),
        ("colour", lambda grid: grid[1:], "its grid's shape"),
        ("selector", lambda grid: grid[1:] > 0, "its grid's shape"),
    ],
)
def test_a_word_that_returns_no_grid_is_named(kind, function, cause):
    family = Family(rulevec.word(kind, "my word")(function))
    with pytest.raises(RulevecError, match=f"'my word' must return .*{cause}"):
        family.tasks("Delete my word" if kind == "selector" else "My word")


def test_a_word_that_changes_nothing_gives_no_task():
    with pytest.raises(RulevecError, match=r"found no grid .* 'Idle'"):
        Family(rulevec.word("turn", "idle")(lambda grid: grid)).tasks("Idle")
