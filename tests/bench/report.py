"""Saved results as Markdown, and its place in the docs."""

import math
import re
import statistics
from pathlib import Path
from typing import Iterable, Mapping, Sequence

from . import aims
from .aims import Aim
from .results import Result
from .run import MEASURES

Results = Mapping[str, Result]
_SLOT = re.compile(r"(<!-- figures: (\S+) -->\n).*?(<!-- end of figures -->)", re.DOTALL)
_UNMEASURED = "Not measured."


def number(value: float) -> str:
    """Three significant digits."""
    if value == 0:
        return "0"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(2 - math.floor(math.log10(abs(rounded))), 0)}f}"


def with_unit(text: str, unit: str) -> str:
    return text + ("" if unit in ("/s", "%") else " ") + unit


def measure_table(name: str, result: Result) -> str:
    columns = MEASURES[name].columns
    rows = []
    for case, samples in result.samples.items():
        if case in result.absent or case in result.failed:
            outcome = f"not run: {result.absent[case]}" if case in result.absent else "**failed**"
            rows.append([case, outcome, *[""] * (len(columns) - 1)])
        else:
            rows.append([case, *(_spread(samples.get(column, [])) for column in columns)])
    return _table(["", *columns.values()], rows)


def aims_table(listed: Sequence[Aim], results: Results) -> str:
    def median(figure: str, unit: str) -> str:
        found = aims.samples(results, figure)
        return with_unit(number(statistics.median(found)), unit) if found else "not measured"

    rows = []
    for aim in listed:
        value = aim.value(results)
        verdict = "" if value is None else "met" if aim.is_met(value) else "**missed**"
        other, ratio, limit = "", "", with_unit(f"{aim.limit:,g}", aim.unit)
        if aim.other:
            other = f"{aim.rival(results)}: {median(aim.rival_figure(results), aim.unit)}"
            ratio, limit = "" if value is None else f"{number(value)}×", f"{aim.limit:g}×"
        ours = median(aim.figure, aim.unit)
        rows.append([aim.title, ours, other, ratio, f"{aim.direction} {limit}", verdict])
    return _table(["", "redoubt", "Compared with", "Ratio", "Aim", ""], rows)


def fill(page: Path, results: Results) -> None:
    """Rewrites what stands between each `<!-- figures: NAME -->` and the next `<!-- end of figures -->`."""
    text = _SLOT.sub(lambda slot: f"{slot[1]}{_section(slot[2], results)}\n{slot[3]}", page.read_text())
    page.write_text(text)


def _section(name: str, results: Results) -> str:
    if not results:
        return _UNMEASURED
    if name == "headline":
        return aims_table(aims.BESIDE_PEERS, results)
    if name == "simulated":
        return aims_table(aims.SIMULATED, results)
    if name == "chart":
        return "![redoubt beside its peers](benchmarks.svg)"
    if name == "aims":
        return aims_table(aims.OWN, results)
    if name == "setting":
        return _setting(results)
    return measure_table(name, results[name]) if MEASURES[name].name in results else _UNMEASURED


def _setting(results: Results) -> str:
    def distinct(texts: Iterable[str]) -> str:
        return "; ".join(dict.fromkeys(texts))

    everything = results.values()
    return "\n".join([
        f"- Machine: {distinct(result.machine for result in everything)}.",
        "- Versions: " + distinct(f"{name} {version}" for result in everything
                                  for name, version in result.versions.items()) + ".",
        f"- Measured on {distinct(result.date for result in everything)}, at commit "
        f"{distinct(result.commit for result in everything)}, "
        f"in {sum(result.seconds for result in everything) / 60:.0f} minutes."])


def _spread(samples: Sequence[float]) -> str:
    if len(samples) < 2:
        return "".join(map(number, samples))
    return f"{number(statistics.median(samples))} ({number(min(samples))}–{number(max(samples))})"


def _table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])
