"""Measures gathered over seeds into rows, and the rows as `results.json` and `results.md`."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any, get_args

from rulevec.experiments.scales import Name
from rulevec.storage.files import read_versioned, write_bytes, write_json
from rulevec.storage.outputs import check_replaceable, head

if TYPE_CHECKING:
    from rulevec.experiments.context import Measure

FORMAT, VERSION = "rulevec-results", 1
RESULTS, TABLE = "results.json", "results.md"
HEADINGS = ("experiment", "metric", "method", "ours", "spread", "paper", "tasks", "seeds", "scale")

Row = dict[str, Any]


def gather(experiment: str, scale: str, measures: Iterable[tuple[int, "Measure"]]) -> list[Row]:
    """The median over seeds. The spread is their range, or for one seed a 95% interval."""
    groups: dict[tuple[str, str], dict[int, Measure]] = defaultdict(dict)
    for seed, measure in measures:
        groups[measure.metric, measure.method][seed] = measure
    rows = []
    for (metric, method), by_seed in groups.items():
        values = [float(measure.value) for measure in by_seed.values()]
        first = next(iter(by_seed.values()))
        spread = (min(values), max(values)) if len(values) > 1 else first.interval
        rows.append(
            {
                "experiment": experiment,
                "metric": metric,
                "method": method,
                "value": median(values),
                "paper": first.paper,
                "spread": spread and list(spread),
                "values": values,
                "seeds": list(by_seed),
                "tasks": first.tasks,
                "scale": scale,
            }
        )
    return rows


def store(folder: Path, rows: list[Row]) -> None:
    """Add `rows`, in place of any earlier ones of the same experiments."""
    path, fresh = folder / RESULTS, {row["experiment"] for row in rows}
    earlier = read_versioned(path, FORMAT, VERSION).get("rows", []) if path.exists() else []
    rows = [row for row in earlier if row["experiment"] not in fresh] + rows
    rows.sort(key=lambda row: get_args(Name).index(row["experiment"]))
    write_json(path, {"format": FORMAT, "version": VERSION, "rows": rows}, indent=1)
    lines = [HEADINGS, ["---"] * len(HEADINGS), *map(cells, rows)]
    check_replaceable(folder / TABLE, "a table of results", lambda p: b"| experiment |" in head(p))
    write_bytes(folder / TABLE, "".join(f"| {' | '.join(line)} |\n" for line in lines).encode())


def cells(row: Row) -> list[str]:
    digits = 2 if row["metric"].startswith(("rmse", "pca", "success", "cosine", "length")) else 1

    def numbers(*values: float) -> str:
        joint = " to " if min(values, default=0) < 0 else "-"
        return joint.join(f"{value:.{digits}f}" for value in values)

    return [
        *(row[key] for key in ("experiment", "metric", "method")),
        numbers(row["value"]),
        numbers(*row["spread"] or ()),
        "" if row["paper"] is None else f"{row['paper']:.4g}",
        str(row["tasks"]),
        ",".join(map(str, row["seeds"])),
        row["scale"],
    ]
