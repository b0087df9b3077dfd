"""Accuracy by familiarity as a figure."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from rulevec.display import printable
from rulevec.display.figures import panels
from rulevec.tools.judging.by_familiarity import ByFamiliarity


def by_quartile(solvers: Mapping[str, ByFamiliarity], k: int) -> Figure:
    """Draw each solver's accuracy in each quartile, with its 95% interval."""
    figure, ((axes,),) = panels(1, 1, (5.2, 3.8))
    for number, (name, found) in enumerate(solvers.items()):
        value, low, high = np.array([[*vars(q.accuracy).values()] for q in found.quartiles]).T
        places = np.arange(len(value)) + 0.1 * (number - (len(solvers) - 1) / 2)
        label = f"{printable(name)} (p = {found.p_value:.2g})"
        errors = np.clip([value - low, high - value], 0, None)
        axes.errorbar(places, value, errors, fmt="os"[number % 2] + "-", capsize=3, label=label)
    ticks = [f"{q.low:.2f}-{q.high:.2f}\n{len(q.ids)} tasks" for q in found.quartiles]
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set(ylim=(-3, 103), ylabel=f"pass@{k}, % of tasks")
    about = f" to {printable(found.model)}" if found.model else ""
    axes.set_xlabel(f"Familiarity{about}, by quartile", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    lines, labels = axes.containers, [each.get_label() for each in axes.containers]
    legend = figure.legend(lines, labels, loc="outside upper center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
