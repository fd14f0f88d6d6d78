"""The chart: a panel for each figure that is compared with a peer."""

import statistics
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from . import aims
from .aims import Aim
from .report import Results, number, with_unit

_OURS, _THEIRS = "#1f6feb", "#9aa4ae"
_ACROSS = 2


def draw(results: Results, path: Path) -> None:
    panels: dict[str, list[Aim]] = {}
    for aim in aims.BESIDE_PEERS:
        if aim.other and aim.value(results) is not None:
            panels.setdefault(aim.figure, []).append(aim)
    down = max(-(-len(panels) // _ACROSS), 1)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "redoubt", "font.size": 9}):
        figure = Figure(figsize=(9.5, 1.05 * down + 0.3), layout="constrained")
        figure.suptitle("Medians, with the least and the greatest trial", color="#57606a", fontsize=9)
        for place, listed in enumerate(panels.values(), 1):
            _panel(figure.add_subplot(down, _ACROSS, place), listed, results)
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def _panel(axes: Any, listed: list[Aim], results: Results) -> None:
    first = listed[0]
    bars = {"redoubt": aims.samples(results, first.figure)}
    bars |= {aim.rival(results).split(",")[0]: aims.samples(results, aim.rival_figure(results))
             for aim in listed}
    for name, samples in bars.items():
        median = statistics.median(samples)
        axes.barh(name, median, xerr=[[median - min(samples)], [max(samples) - median]],
                  color=_OURS if name == "redoubt" else _THEIRS, error_kw={"linewidth": 0.8})
        axes.annotate(with_unit(number(median), first.unit), (max(samples), name), xytext=(4, 0),
                      textcoords="offset points", va="center")
    better = "less" if first.direction == aims.AT_MOST else "more"
    axes.set_title(f"{first.title} ({better} is better)", loc="left", fontsize=9, fontweight="bold")
    axes.set_xlim(0, 1.3 * max(max(samples) for samples in bars.values()))
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
