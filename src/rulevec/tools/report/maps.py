"""The report's maps: a place for each embedding, its nearest rules, and the path of its fit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulevec.model.embeddings import Vectors, unit
from rulevec.model.model import Model
from rulevec.storage.formats import Content
from rulevec.tools.audit.explanation import offered
from rulevec.tools.report.sources import Row, Rows, Source
from rulevec.tools.similar.library import Library
from rulevec.tools.similar.public import of_results
from rulevec.tools.similar.search import nearest

_NEIGHBOURS = 5
_MIN_SIMILARITY_TO_SHARE_A_DOT = 0.995
_WAYPOINT_SHARPNESS = 20  # The higher it is, the closer a waypoint lies to its nearest dot.
_ROWS_AT_ONCE = 1024


Near = tuple[int, float, str | None, float | None]
"""Another task's row, with its similarity and relation, and how alike it looks."""


class _Point(NamedTuple):
    row: Row
    vector: Vectors
    """The embedding minus the model's mean. The same holds for the waypoints in `path`."""
    source: Source | None = None
    path: Vectors | None = None


def maps(
    sources: Sequence[Source],
    rows: Rows,
    model: Model,
    known: Library,
    known_rows: Mapping[str, Row],
) -> list[Content]:
    """Each backbone gets a map, since embeddings of different backbones cannot be compared."""
    found, table = [], known.embeddings
    backbones = [source.backbone for source in sources if source.backbone]
    for backbone in dict.fromkeys(backbones or [table.backbone]):
        own = [source for source in sources if source.backbone == backbone]
        rules = known_rows if backbone == table.backbone else {}
        points = [_Point(row, table[id].vector - table.centre) for id, row in rules.items()]
        points += [
            _Point(
                row=rows.row(id, result.task),
                vector=result.vectors[0, -1] - source.centre,
                source=source,
                path=None if result.path is None else result.path - source.centre,
            )
            for source in own
            for id, result in source.results.items()
            if result.vectors is not None and source.centre is not None
        ]
        near = _near_known(points, own, model, known, rules) if rules else _near_each_other(points)
        name = next((source.run.model for source in own if source.run), "")
        about = {"key": backbone[:8], "name": f"{name} {backbone[:8]}", "known": len(rules)}
        found.append(about | _mapped(points, near, sources))
    return found


def _mapped(
    points: Sequence[_Point], near: Iterable[list[Near]], sources: Sequence[Source]
) -> Content:
    if not points:
        return {"dots": [], "points": []}
    vectors = unit(np.array([point.vector for point in points]))
    firsts, dots = np.unique(_first_alike(vectors), return_inverse=True)
    spots, places = vectors[firsts], _layout(vectors[firsts])
    by_row = {point.row: vector for point, vector in zip(points, vectors, strict=True)}
    return {
        "dots": places.round(4).tolist(),
        "points": [
            {
                "row": point.row.number,
                "source": point.source and sources.index(point.source),
                "dot": dot,
                "near": _originals_first(point, others, by_row),
                "path": [] if point.path is None else _way(point.path[:-1], spots, places),
            }
            for point, others, dot in zip(points, near, dots.tolist(), strict=True)
        ],
    }


def _first_alike(vectors: Vectors) -> NDArray[np.intp]:
    """For each vector, the first that is nearly equal to it. Two dots would hide one another."""
    blocks = np.split(vectors, range(_ROWS_AT_ONCE, len(vectors), _ROWS_AT_ONCE))
    alike = (block @ vectors.T >= _MIN_SIMILARITY_TO_SHARE_A_DOT for block in blocks)
    return np.concatenate([each.argmax(axis=1) for each in alike])


def _near_known(
    points: Sequence[_Point],
    sources: Sequence[Source],
    model: Model,
    known: Library,
    rules: Mapping[str, Row],
) -> Iterator[list[Near]]:
    """The neighbours that `similar` names. Only in an audit is a public task its own neighbour."""
    queries = {None: known} | {s: of_results(model, s.results.values()) for s in sources}
    found = {source: nearest(each, [known], _NEIGHBOURS + 1) for source, each in queries.items()}
    for row, _, source, _ in points:
        others = [
            n for n in found[source][row.id] if rules[n.id] is not row or (source and source.audits)
        ]
        audit = source.audits.get(row.id) if source else None
        verdict = audit.explanation.verdict if audit and audit.explanation else None
        near = (offered(neighbour, verdict) for neighbour in others[:_NEIGHBOURS])
        yield [(rules[n.id].number, n.similarity, n.relation, n.looks_alike) for n in near]


def _originals_first(point: _Point, near: list[Near], vectors: Mapping[Row, Vectors]) -> list[Near]:
    """An audit also finds copies within its set and by test pairs, which no search names."""
    originals: dict[int, Near] = {
        row.number: (row.number, float(vectors[row] @ unit(point.vector)), "copy", None)
        for row in point.row.originals
        if row in vectors
    }
    return [*(originals | {each[0]: each for each in near}).values()]


def _near_each_other(points: Sequence[_Point]) -> Iterator[list[Near]]:
    """The nearest other tasks by cosine, for a map whose model is not at hand."""
    vectors = unit(np.array([point.vector for point in points]))
    for point, vector in zip(points, vectors, strict=True):
        found, cosines = dict[int, float](), vectors @ vector
        for other in np.argsort(-cosines, kind="stable"):
            if points[other].row is not point.row:
                found.setdefault(points[other].row.number, float(cosines[other]))
            if len(found) == _NEIGHBOURS:
                break
        yield [(row, cosine, None, None) for row, cosine in found.items()]


def _way(waypoints: Vectors, spots: Vectors, places: NDArray[np.float64]) -> list[list[float]]:
    """t-SNE cannot place a new vector, so each waypoint lies among the dots that it resembles.

    The training mean resembles all alike, and so lies in the middle.
    """
    weights = np.exp(_WAYPOINT_SHARPNESS * unit(waypoints) @ spots.T)
    way: list[list[float]] = (weights @ places / weights.sum(axis=1)[:, None]).round(3).tolist()
    return way


def _layout(vectors: Vectors) -> NDArray[np.float64]:
    """Places the vectors in the unit square with t-SNE, which keeps neighbours together."""
    from sklearn.manifold import TSNE  # slow to import

    if len(vectors) < 4:
        return np.array([(0.3, 0.3), (0.7, 0.3), (0.5, 0.7)])[: len(vectors)]
    perplexity = min(15, (len(vectors) - 1) / 3)
    places = TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(vectors)
    # A few outliers would leave the rest in one corner, so distances from the middle are eased.
    places = places.astype(float) - np.median(places, axis=0)
    places = np.arcsinh(places / (2 * places.std()))
    scaled: NDArray[np.float64] = (places - places.min(axis=0)) / np.ptp(places, axis=0).clip(1e-9)
    return scaled
