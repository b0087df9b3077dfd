"""The words that say what happens to the selected cells."""

from collections.abc import Callable

import numpy as np

from rulevec.family.scenes import OBJECTS, apart, bulky, dots, lined_up, patterned, ringed
from rulevec.family.shapes import (
    AROUND,
    DIAGONALS,
    SIDES,
    Offset,
    box,
    colours,
    holes,
    interior,
    main_colour,
    objects,
    offsets,
    over,
    pieces,
    shifted,
    spread,
)
from rulevec.family.words import INKS, Cells, Mask, require, word

Ways = tuple[Offset, ...]

_SPARSE = (dots, *OBJECTS)
_OWN = 0  # in place of an ink: the colour of the cells themselves
_ANY_INK = {"its own colour": _OWN, **INKS}


def _inked(grid: Cells, mask: Mask, ink: int) -> Cells:
    """The selected cells alone."""
    return (grid if ink == _OWN else np.uint8(ink)) * mask


@word("action", "move {it} {offset}", weight=7, offset=offsets(3, 2))
def move(grid: Cells, mask: Mask, offset: Offset) -> Cells:
    return over(shifted(grid * mask, offset), grid * ~mask)


@word("action", "copy {it} {offset}", _SPARSE, weight=2, offset=offsets(3, 1))
def copy(grid: Cells, mask: Mask, offset: Offset) -> Cells:
    return over(grid, shifted(grid * mask, offset))


def _slid(grid: Cells, piece: Mask, way: Offset) -> Cells:
    body, rest = grid * piece, grid * ~piece
    while (
        np.count_nonzero(moved := shifted(body, way)) == piece.sum() and not rest[moved > 0].any()
    ):
        body = moved
    return over(body, rest)


@word("action", "slide {it} {way} until blocked", (*_SPARSE, patterned), weight=3, way=SIDES)
def slide(grid: Cells, mask: Mask, way: Offset) -> Cells:
    for piece in sorted(pieces(mask), key=lambda piece: -(np.argwhere(piece) @ way).max()):
        grid = _slid(grid, piece, way)
    return grid


@word("action", "slide {it} against the other objects", [apart], weight=1.5)
def attract(grid: Cells, mask: Mask) -> Cells:
    rest = (grid > 0) & ~mask
    for piece in pieces(mask):
        ways = [way for way in SIDES.values() if rest[_rays(piece, (way,)) > 0].any()]
        if len(ways) == 1:
            grid = _slid(grid, piece, ways[0])
    return grid


@word("action", "paint {it} {ink}", weight=7, ink=INKS)
def paint(grid: Cells, mask: Mask, ink: int) -> Cells:
    return over(_inked(grid, mask, ink), grid)


@word("action", "paint {it} in the main colour of the rest", weight=1.5)
def paint_like_rest(grid: Cells, mask: Mask) -> Cells:
    return over(_inked(grid, mask, main_colour(grid * ~mask)), grid)


@word("action", "paint the rest in the main colour of {it}", weight=1.5)
def paint_rest(grid: Cells, mask: Mask) -> Cells:
    return _inked(grid, grid > 0, main_colour(grid * mask))


@word("action", "paint {it} like the nearest other object", _SPARSE)
def paint_like_nearest(grid: Cells, mask: Mask) -> Cells:
    rest = grid * ~mask
    require(rest.any())
    rows, columns = rest.nonzero()
    for own in objects(grid * mask):
        down, right = np.argwhere(own).T[:, :, None]
        distances = (abs(down - rows) + abs(right - columns)).min(axis=0)
        grid[own] = main_colour(rest[rows, columns][distances == distances.min()])
    return grid


@word("action", "exchange the two colours within {it}", [patterned])
def exchange_within(grid: Cells, mask: Mask) -> Cells:
    for piece in pieces(mask):
        if len(both := colours(grid[piece])) == 2:
            grid[piece] = sum(both) - grid[piece]
    return grid


@word("action", "delete {it}", weight=3)
def delete(grid: Cells, mask: Mask) -> Cells:
    return grid * ~mask


@word("action", "keep only {it}", weight=3)
def keep(grid: Cells, mask: Mask) -> Cells:
    return grid * mask


@word("action", "crop to {it}", (*OBJECTS, patterned), weight=4)
def crop(grid: Cells, mask: Mask) -> Cells:
    return grid[box(mask)]


@word("action", "crop to the inside of {it}", [ringed])
def crop_inside(grid: Cells, mask: Mask) -> Cells:
    return grid[box(mask)][1:-1, 1:-1]


_RINGS = {
    "all round": AROUND,
    "at the sides": tuple(SIDES.values()),
    "at the corners": tuple(DIAGONALS.values()),
}


@word("action", "grow {it} {ways}", _SPARSE, weight=2, ways=_RINGS)
def grow(grid: Cells, mask: Mask, ways: Ways) -> Cells:
    return over(grid, spread(grid * mask, ways))


@word("action", "outline {it} {ways} in {ink}", _SPARSE, weight=4, ways=_RINGS, ink=INKS)
def outline(grid: Cells, mask: Mask, ways: Ways, ink: int) -> Cells:
    return over(grid, spread(_inked(grid, mask, ink), ways))


_SHADOWS = SIDES | {"down and right": (1, 1)}


@word("action", "shade {it} one cell {way} in {ink}", _SPARSE, weight=2, way=_SHADOWS, ink=INKS)
def shade(grid: Cells, mask: Mask, way: Offset, ink: int) -> Cells:
    return over(grid, shifted(_inked(grid, mask, ink), way))


@word("action", "hollow out {it}", [bulky], weight=1.5)
def hollow(grid: Cells, mask: Mask) -> Cells:
    return grid * ~interior(mask)


@word(
    "action", "paint the {inner} of {it} {ink}", [bulky], 2, inner={"inside": 1, "rim": 0}, ink=INKS
)
def paint_part(grid: Cells, mask: Mask, inner: int, ink: int) -> Cells:
    return over(_inked(grid, mask & (interior(mask) == inner), ink), grid)


@word("action", "fill the holes of {it} with {ink}", (bulky, ringed), weight=3, ink=_ANY_INK)
def fill(grid: Cells, mask: Mask, ink: int) -> Cells:
    for each in objects(grid * mask):
        grid[holes(each) & (grid == 0)] = ink or main_colour(grid[each])
    return grid


@word("action", "fill the box of {it} with {ink}", (apart, bulky), weight=2, ink=_ANY_INK)
def fill_box(grid: Cells, mask: Mask, ink: int) -> Cells:
    for piece in pieces(mask):
        window = grid[box(piece)]
        window[window == 0] = ink or main_colour(grid[piece])
    return grid


@word("action", "draw a box around {it} in {ink}", (apart, patterned), weight=1.5, ink=INKS)
def enclose(grid: Cells, mask: Mask, ink: int) -> Cells:
    for piece in pieces(mask):
        piece[box(piece)] = True
        grid = over(grid, _inked(grid, (spread(piece) > 0) & ~piece, ink))
    return grid


@word("action", "mark the corners of {it} in {ink}", [bulky], ink=INKS)
def mark_corners(grid: Cells, mask: Mask, ink: int) -> Cells:
    for piece in pieces(mask):
        grid[box(piece)][[0, 0, -1, -1], [0, -1, 0, -1]] = ink
    return grid


@word("action", "mark the centre of {it} in {ink}", [bulky], ink=INKS)
def mark_centre(grid: Cells, mask: Mask, ink: int) -> Cells:
    for piece in pieces(mask):
        height, width = (window := grid[box(piece)]).shape
        window[(height - 1) // 2 : height // 2 + 1, (width - 1) // 2 : width // 2 + 1] = ink
    return grid


_AXES = {"left to right": (1,), "top to bottom": (0,), "both ways": (0, 1)}


@word("action", "flip {it} in place, {axes}", (apart, patterned), weight=2, axes=_AXES)
def flip(grid: Cells, mask: Mask, axes: tuple[int, ...]) -> Cells:
    flipped = np.zeros_like(grid)
    for piece in pieces(mask):
        flipped[box(piece)] |= np.flip((grid * piece)[box(piece)], axes) * (
            flipped[box(piece)] == 0
        )
    return over(flipped, grid * ~mask)


@word("action", "unfold {it} {way}", (apart, patterned), way=SIDES)
def unfold(grid: Cells, mask: Mask, way: Offset) -> Cells:
    for piece in pieces(mask):
        image, window = grid * piece, box(piece)
        image[window] = np.flip(image[window], abs(way[1]))
        height, width = image[window].shape
        grid = over(grid, shifted(image, (way[0] * height, way[1] * width)))
    return grid


def _rays(cells: Cells | Mask, ways: Ways) -> Cells:
    """A ray takes the colour of the last cell that it passed."""
    drawn = np.zeros(cells.shape, np.uint8)
    for down, right in ways:
        ray, step = cells.astype(np.uint8), 1
        while step < max(cells.shape):
            ray, step = over(ray, shifted(ray, (down * step, right * step))), 2 * step
        drawn = over(drawn, ray)
    return drawn


_LINES: dict[str, Ways] = {
    "along the rows": ((0, -1), (0, 1)),
    "along the columns": ((-1, 0), (1, 0)),
    "along rows and columns": tuple(SIDES.values()),
    "along the diagonals": tuple(DIAGONALS.values()),
}
_RAYS = {name: (way,) for name, way in (SIDES | DIAGONALS).items()} | _LINES


@word("action", "cast rays {ways} from {it}", (dots, dots, apart), weight=5, ways=_RAYS)
def cast(grid: Cells, mask: Mask, ways: Ways) -> Cells:
    return over(grid, _rays(grid * mask, ways))


@word("action", "cast {ink} rays {ways} from {it}", (dots, dots, apart), 3, ways=_RAYS, ink=INKS)
def cast_ink(grid: Cells, mask: Mask, ways: Ways, ink: int) -> Cells:
    return over(grid, _rays(_inked(grid, mask, ink), ways))


def _connected(grid: Cells, mask: Mask, ways: Ways, ink: int) -> Cells:
    own = grid * mask
    for colour in colours(own):
        for down, right in (way for way in ways if way > (0, 0)):
            between = _rays(own == colour, ((down, right),)) & _rays(
                own == colour, ((-down, -right),)
            )
            grid = over(grid, between * np.uint8(ink or colour))
    return grid


@word("action", "connect equal colours among {it} {ways}", [lined_up], weight=2.5, ways=_LINES)
def connect(grid: Cells, mask: Mask, ways: Ways) -> Cells:
    return _connected(grid, mask, ways, _OWN)


@word(
    "action",
    "connect equal colours among {it} {ways} in {ink}",
    [lined_up],
    2,
    ways=_LINES,
    ink=INKS,
)
def connect_ink(grid: Cells, mask: Mask, ways: Ways, ink: int) -> Cells:
    return _connected(grid, mask, ways, ink)


@word("action", "flood the background from {it}", (ringed, bulky), weight=1.5)
def flood(grid: Cells, mask: Mask) -> Cells:
    colour = main_colour(grid * mask)
    while (reached := (spread(mask, tuple(SIDES.values())) > 0) & (grid == 0)).any():
        grid[reached], mask = colour, reached
    return grid


@word("action", "stamp {it} on the single cells", (apart, patterned, ringed))
def stamp(grid: Cells, mask: Mask) -> Cells:
    (rows, columns), body = box(mask), grid * mask
    require(
        len(pieces(mask)) == 1 and (rows.stop - rows.start) * (columns.stop - columns.start) % 2
    )
    lonely = (grid > 0) & ~mask & (spread(grid) == 0)
    centre = ((rows.start + rows.stop) // 2, (columns.start + columns.stop) // 2)
    for down, right in (np.argwhere(lonely) - centre).tolist():
        grid = over(shifted(body, (down, right)), grid)
    return grid


_ANSWERS: dict[str, Callable[[Cells], tuple[int, ...]]] = {
    "one cell": lambda grid: (1, 1),
    "a square of 2": lambda grid: (2, 2),
    "a square of 3": lambda grid: (3, 3),
    "the whole grid": lambda grid: grid.shape,
}


@word("action", "give {shape} in the main colour of {it}", weight=2.5, shape=_ANSWERS)
def name_colour(grid: Cells, mask: Mask, shape: Callable[[Cells], tuple[int, ...]]) -> Cells:
    return np.full(shape(grid), main_colour(grid * mask), np.uint8)


_TALLIES: dict[str, Callable[[int], np.ndarray]] = {
    "a row": lambda count: np.ones((1, count)),
    "a column": lambda count: np.ones((count, 1)),
    "a diagonal": np.eye,
}


@word("action", "count {it} in {tally} of cells", (dots, apart), weight=2, tally=_TALLIES)
def count(grid: Cells, mask: Mask, tally: Callable[[int], np.ndarray]) -> Cells:
    return np.asarray(tally(len(objects(grid * mask))) * main_colour(grid * mask), np.uint8)
