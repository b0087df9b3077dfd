"""The `overlap` command."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Annotated

import tyro

import rulevec
from rulevec.cli.flags import ExtraPairs, Json
from rulevec.cli.output import show, show_columns, show_json


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """Find tasks and pairs that two sets share, also reordered, turned or recoloured."""

    a: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="A", help="Tasks.")]
    b: Annotated[
        str, tyro.conf.Positional, tyro.conf.arg(metavar="B", help="Tasks; A again for repeats.")
    ]
    extra_pairs: ExtraPairs = False
    json: Json = False

    def run(self) -> None:
        a, b = (rulevec.load_tasks(name, extra_pairs=self.extra_pairs) for name in (self.a, self.b))
        found = rulevec.overlap(a, b)
        if self.json:
            show_json(list(map(asdict, found)))
            return
        if found:
            rows = ((row.a, row.b, row.kind, str(row.pairs)) for row in found)
            show_columns([("a", "b", "kind", "shared pairs"), *rows])
        kinds = ", ".join(f"{n} {kind}" for kind, n in Counter(r.kind for r in found).items())
        count = len({row.a for row in found})
        show(f"Tasks of A with a match in B: {count} of {len(a)}" + (kinds and f" ({kinds})"))
