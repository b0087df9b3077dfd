"""Two choices of settings for `two-step`, paired on the same tasks. See docs/results.md.

    python scripts/search.py '{}' '{"backbone_stop": 0.1}' --tasks 2:4

They take turns task by task, so that their times compare. The runs are kept under `runs/`.
"""

import argparse
import json
import re
import time
from pathlib import Path

import rulevec


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs=2, type=json.loads, help="keywords of solve, as JSON")
    parser.add_argument("--tasks", default="2:4", help="every STEP-th evaluation task, from START")
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    given = parser.parse_args()
    start, step = map(int, given.tasks.split(":"))
    model, tasks = rulevec.load_model(), rulevec.load_tasks("arc1/eval")[start::step]
    names = ["-".join(["search", *re.findall(r"[\w.]+", str(each))]) for each in given.settings]
    record = given.runs / f"{'-against-'.join(names)}.json"
    seconds = json.loads(record.read_text()) if record.exists() else {}

    def solve(side: int, tasks: rulevec.Task | rulevec.TaskSet) -> rulevec.Run:
        options = {"preset": "quick", "order": "given", **given.settings[side]}
        return rulevec.solve(model, tasks, out=given.runs / names[side], **options)

    def timed(side: int, task: rulevec.Task) -> float:
        begin = time.process_time()
        solve(side, task)
        return time.process_time() - begin

    for task in tasks:
        if task.id not in seconds:
            seconds[task.id] = [timed(side, task) for side in (0, 1)]
            record.write_text(json.dumps(seconds))
    means = [sum(seconds[id][side] for id in tasks.ids) / len(tasks) for side in (0, 1)]
    found = rulevec.compare(solve(0, tasks), solve(1, tasks), tasks)
    print(json.dumps({"processor seconds a task": means, **found.to_json()}))


if __name__ == "__main__":
    main()
