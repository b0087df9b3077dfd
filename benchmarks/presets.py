"""Plot each preset's score against its time, from the outcomes of accuracy.py and speed.py."""

from pathlib import Path
from statistics import fmean

import tyro
from harness import RUNS, Outcomes, chosen, file_for, speed_file, stored

from rulevec.display import figures
from rulevec.tools.judging.estimates import wilson

CHOICES = ("method=embed", "preset=quick", "preset=thorough")


def main(
    source: str = "arc1/eval",
    tasks: str = "1:2",
    plot: Path = RUNS / "presets.png",
    outcomes_in: Outcomes = RUNS,
) -> None:
    """Print the table's rows, and draw them.

    Args:
        source: A set of tasks.
        tasks: START:STEP, for every STEP-th task from START.
        plot: The picture to write.
    """
    ids = chosen(source, tasks).ids
    figure, ((axes,),) = figures.panels(1, 1, (5.5, 3.2))
    for choice in CHOICES:
        speed = speed_file(outcomes_in, f"solve --{choice}", source, together=1, cores=1)
        seconds = fmean(row["this"]["processor"] for row in stored(speed).values())
        rows = stored(file_for(outcomes_in, source, choice))
        if missing := set(ids) - rows.keys():
            raise SystemExit(f"{len(missing)} tasks lack an outcome: accuracy.py {source} {choice}")
        one, two = (wilson(fmean(rows[id][f"pass@{k}"] for id in ids), len(ids)) for k in (1, 2))
        print(f"| `{choice}` | {one} | {two} | {seconds:.0f} |".replace("%", ""))
        interval = [[two.value - two.low], [two.high - two.value]]
        axes.errorbar(seconds, two.value, interval, fmt="o", capsize=3, label=choice.split("=")[1])
    axes.set(xlabel="processor seconds a task", ylabel=f"pass@2 on {len(ids)} tasks, %")
    axes.margins(x=0.15)
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.legend(loc="lower right")
    figures.save(figure, plot)


if __name__ == "__main__":
    tyro.cli(main)
