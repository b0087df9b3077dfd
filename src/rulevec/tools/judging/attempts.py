"""Any solver's attempts, in the layouts that the field's tools write."""

import re
from collections import Counter, defaultdict
from pathlib import PurePath
from typing import Any

from rulevec.errors import RulevecError, at, counted, some
from rulevec.runner.results import Attempts
from rulevec.storage.archives import Files
from rulevec.storage.files import decode, parse_json
from rulevec.storage.tables import read_table
from rulevec.tasks.grid import Grid
from rulevec.tasks.layouts import MAX_PAIRS, field

ByTask = dict[str, list[Attempts]]

_EXPECTED = 'not a submission: expected {id: [{"attempt_1": …, "attempt_2": …}]}'
_EXPECTED_TABLE = 'not a submission: expected the columns "output_id" and "output"'
_TABLES = (".csv", ".tsv")

# Around a grid, a reply may have fences, tags, bold type, \boxed{} or words that end in a colon.
_COLON_BEFORE_ROWS = r":(?= ?\[?\d[\d ,|\]]*+\n\[?\d)"
_MARKUP = re.compile(r"```[a-zA-Z]*|</?[a-zA-Z_]+>|[`*{}]|" + _COLON_BEFORE_ROWS)
_COMMENT_AFTER_ROW = re.compile(r"(?<=[\d\],]) ?(?:#|//) .*")
_NESTED_LIST = r"\[\s*+(?:\[[^\[\]a-zA-Z]*+\][\s,]*+)++\]"
_LINES_OF_DIGITS = r"(?:^[ |]*+\[? ?\d[\d ,|]*+\]?[ ,.]*+\n)++"
_GRID_IN_TEXT = re.compile(f"{_NESTED_LIST}|{_LINES_OF_DIGITS}", re.MULTILINE)


class Reader:
    """Reads attempts, and collects what it could not use so that one warning can report it."""

    def __init__(self) -> None:
        self.faults: list[str] = []
        self.strays: list[str] = []
        self.further = 0  # attempts after the second

    def warnings(self) -> list[str]:
        found = []
        if self.faults:
            count, first = counted(len(self.faults), "attempt"), self.faults[0]
            found.append(f"counted {count} without a valid grid as wrong; the first is {first}")
        if self.strays:
            count = counted(len(self.strays), "file")
            found.append(f"skipped {count} without attempts: {some(self.strays)}")
        return found

    def files(self, files: Files) -> ByTask:
        """Read one file that holds all tasks, or one file for each task."""
        found: ByTask = {}
        origins: dict[str, PurePath] = {}
        for path in sorted(files):
            content = self._file(files[path](), path, alone=len(files) == 1)
            if content is None:
                self.strays.append(path.name)
            for id, attempts in (content or {}).items():
                if found.setdefault(id, attempts) != attempts:
                    raise RulevecError(
                        f"{path}: task {id!r} has other attempts in {origins[id]}; "
                        "give one solver's files"
                    )
                origins[id] = path
        if len(self.strays) == len(files):
            is_table = min(files).suffix.lower() in _TABLES
            raise RulevecError(f"{min(files)}: {_EXPECTED_TABLE if is_table else _EXPECTED}")
        return found

    def _file(self, data: bytes, path: PurePath, *, alone: bool) -> ByTask | None:
        text = decode(data, str(path))
        if path.suffix.lower() in _TABLES:
            with at(str(path)):
                return self._first_competition(text)
        id = path.stem.removesuffix("_predictions")
        try:
            content = parse_json(text, str(path))
        except RulevecError as error:
            if alone:
                raise
            self.faults.append(f"all of {error}")
            return {}
        if _is_task(content):
            return {id: self._task(content, id)}
        return self.tasks(content) if _is_submission(content) else None

    def tasks(self, content: Any) -> ByTask:
        if not _is_submission(content):
            raise RulevecError(_EXPECTED)
        return {str(id): self._task(value, id) for id, value in content.items()}

    def _task(self, value: Any, id: str) -> list[Attempts]:
        if _is_votes(value):
            return _in_order({int(n): self._votes(value[n], f"{id!r}, test[{n}]") for n in value})
        if not isinstance(value, list):
            if value is not None:
                self.faults.append(f"task {id!r}: expected a list")
            return []
        # The benchmarking harness leaves out a test input that failed, and numbers the others.
        stated = [_stated_index(entry) for entry in value]
        is_numbered = None not in stated and len(set(stated)) == len(stated)
        entries = zip(stated if is_numbered else range(len(value)), value, strict=True)
        return _in_order({n or 0: self._entry(entry, f"{id!r}, test[{n}]") for n, entry in entries})

    def _entry(self, entry: Any, place: str) -> Attempts:
        given = _numbered(entry)
        if not given and entry not in (None, {}):
            self.faults.append(f'task {place}: expected an object with "attempt_1"')
        self.further += sum(number > 2 for number in given)
        return [
            self._grid(given.get(number), f"{place}.attempt_{number}")
            for number in sorted({1, 2, *given})
        ]

    def _votes(self, views: list[Any], place: str) -> Attempts:
        """Rank the views' grids by their count. In a tie, the grid that came first wins."""
        grids = [self._grid(view, f"{place}, view {number}") for number, view in enumerate(views)]
        return [grid for grid, _ in Counter(filter(None, grids)).most_common()]

    def _first_competition(self, text: str) -> ByTask | None:
        """Read Kaggle's table of 2020: rows of `ID_INDEX` and up to three grids like `|12|34|`."""
        table = read_table(text, lambda headings: {"outputid", "output"} <= set(headings), ",;\t")
        if table is None:
            return None
        found: dict[str, dict[int, Attempts]] = defaultdict(dict)
        for number, row in table.rows:
            name, output = (row[table.headings.index(column)] for column in ("outputid", "output"))
            id, _, index = name.rpartition("_")
            if not id or not _is_index(index):
                self.faults.append(f"row {number}: {name!r:.30} is not of the form ID_INDEX")
                continue
            guesses = [[list(line) for line in g.strip("|").split("|")] for g in output.split()]
            grids = [self._grid(guess, f"{id!r}, row {number}") for guess in guesses]
            if found[id].setdefault(int(index), grids) != grids:
                raise RulevecError(
                    f"row {number} gives {name!r} other attempts than an earlier one"
                )
            self.further += len(grids[2:])
        return {id: _in_order(attempts) for id, attempts in found.items()}

    def _grid(self, value: Any, place: str) -> Grid | None:
        rows = field(value, ("answer",)) if isinstance(value, dict) else value
        try:
            return (
                None if value is None else Grid(_last_grid(rows) if isinstance(rows, str) else rows)
            )
        except RulevecError as error:
            self.faults.append(f"task {place}, {error}")
            return None


def _last_grid(reply: str) -> list[list[str]]:
    """Find the last grid in a language model's reply, which may quote others before its answer."""
    lines = (" ".join(line.split()) for line in reply.splitlines())  # any space becomes a plain one
    text = _MARKUP.sub("\n", _COMMENT_AFTER_ROW.sub("", "\n".join(lines))) + "\n"
    grids = _GRID_IN_TEXT.findall(text)
    if not grids:
        raise RulevecError(f"the text holds no grid: {reply!r:.30}")
    if re.fullmatch(_NESTED_LIST, grids[-1]):
        rows = re.findall(r"\[([^\[\]]*)\]", grids[-1])
        return [
            [cell.removesuffix(".0") for cell in re.findall(r"[^\s,'\"]+", row)] for row in rows
        ]
    rows = [re.findall(r"\d+", line) for line in grids[-1].splitlines()]
    return [list(cells[0]) if len(cells) == 1 else cells for cells in rows]


def _numbered(entry: Any) -> dict[int, Any]:
    """Return the values of `attempt_1`, `attempt_2` and so on, by their number."""
    keys, name = entry if isinstance(entry, dict) else (), r"(?i)\s*attempt[_ ]?([1-9]\d{0,3})\s*"
    matches = (re.fullmatch(name, str(key)) for key in keys)
    return {int(match[1]): entry[match[0]] for match in matches if match}


def _stated_index(entry: Any) -> int | None:
    stated = (field(field(x, ("metadata",)), ("pair_index",)) for x in _numbered(entry).values())
    return next((int(index) for index in stated if _is_index(index)), None)


def _is_index(value: Any) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,5}", str(value))) and int(value) < MAX_PAIRS


def _is_votes(value: Any) -> bool:
    """Whether `value` lists every view's grid by the number of the test input, as VARC does."""
    if not isinstance(value, dict) or not value or not all(map(_is_index, value)):
        return False
    return all(isinstance(each, list) and not any(map(_numbered, each)) for each in value.values())


def _is_task(value: Any) -> bool:
    return _is_votes(value) or (isinstance(value, list) and any(map(_numbered, value)))


def _is_submission(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    unanswered = (isinstance(each, list) and not any(each) for each in value.values())
    return any(map(_is_task, value.values())) or all(unanswered)


def _in_order(by_index: dict[int, Attempts]) -> list[Attempts]:
    return [by_index.get(index, []) for index in range(max(by_index, default=-1) + 1)]
