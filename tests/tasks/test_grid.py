import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import mirror_task
from hypothesis import given
from strategies import grids

from rulevec import Grid, Pair, RulevecError, Task, TaskSet


@given(grids())
def test_a_grid_survives_lists_arrays_and_pickles(grid):
    copies = {Grid(grid.tolist()), Grid(np.asarray(grid)), pickle.loads(pickle.dumps(grid))}
    assert copies == {grid}


def test_a_grid_cannot_be_changed_through_its_source_or_its_array():
    source = np.ones((2, 2), int)
    grid = Grid(source)
    source[0, 0] = 5
    np.array(grid)[0, 0] = 5
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(grid)[0, 0] = 5
    with pytest.raises(AttributeError):
        grid.cells = b""
    assert grid.tolist() == [[1, 1], [1, 1]]


def test_equal_cells_in_another_shape_are_another_grid():
    assert Grid([[1, 2]]) != Grid([[1], [2]])


@pytest.mark.parametrize(
    "rows",
    [[], [[]], [1], [[1], [1, 2]], [[-1]], [[10]], [[1.5]], [[True]], [["x"]], [[[1]]], "12", None],
)
def test_what_is_no_grid_is_refused(rows):
    with pytest.raises(RulevecError):
        Grid(rows)


def test_a_grid_past_the_limit_is_refused():
    with pytest.raises(RulevecError, match="257 columns is over the limit of 256"):
        Grid([[0] * 257])


def test_a_task_needs_complete_demonstrations():
    with pytest.raises(RulevecError, match=r"train\[0\]"):
        Task("t", [Pair([[1]])])


def test_a_set_is_indexed_by_id_position_and_slice():
    tasks = TaskSet(mirror_task(id) for id in "abc")
    assert tasks["b"] is tasks[1]
    assert tasks[::2].ids == ("a", "c")
    assert "c" in tasks
    assert tasks["c"] in tasks
    with pytest.raises(RulevecError, match="two tasks have the id 'a'"):
        TaskSet([*tasks, mirror_task("a")])


def test_a_notebook_shows_every_cell_and_the_id_as_text():
    page = mirror_task("<script>&")._repr_html_().replace("&rarr;", "")
    root = ElementTree.fromstring(f"<div>{page}</div>")
    assert root.find(".//b").text == "<script>&"
    assert len(root.findall(".//{http://www.w3.org/2000/svg}rect")) == 4 * 2 * 9
