"""The command line of `./dev bench`."""

import argparse
import dataclasses
import sys
from pathlib import Path

from harness import ROOT

from . import aims, measures, report, results, simulation  # noqa: F401
from .results import Result
from .run import MEASURES
from .sizes import SMOKE, Sizes

_PUBLISHED = ROOT / "tests" / "bench" / "published"


def main() -> int:
    listing = "\n".join(f"  {name:19}{each.title}" for name, each in MEASURES.items())
    parser = argparse.ArgumentParser(prog="./dev bench", description="Measures redoubt beside its peers.",
                                     epilog=f"measures:\n{listing}",
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help="by default, all of them")
    parser.add_argument("--smoke", action="store_true", help="tiny sizes, to see that it works")
    parser.add_argument("--repeats", type=int, help=f"trials of each case (default {Sizes.repeats})")
    parser.add_argument("--seconds", type=float, help=f"length of a timed trial (default {Sizes.seconds})")
    parser.add_argument("--results", type=Path, default=ROOT / "build" / "bench-results", metavar="DIR",
                        help="where each measure's JSON is saved (default build/bench-results)")
    parser.add_argument("--scratch", type=Path, default=Path("/var/tmp"), metavar="DIR",
                        help="a folder on the disk to measure, with 30 GB free (default /var/tmp)")
    parser.add_argument("--publish", action="store_true",
                        help="measure nothing; put the saved results into the docs and the README")
    arguments = parser.parse_args()
    for name in arguments.measures:
        if name not in MEASURES:
            parser.error(f"there is no measure {name}; choose from {', '.join(MEASURES)}")
    if not arguments.scratch.is_dir():
        parser.error(f"{arguments.scratch} is not a folder; make it, or give another --scratch")
    changed = {name: value for name in ("repeats", "seconds") if (value := vars(arguments)[name]) is not None}
    if any(value <= 0 for value in changed.values()):
        parser.error("--repeats and --seconds must be above 0")
    names = arguments.measures or list(MEASURES)
    if arguments.publish:
        return publish(names, arguments.results)
    sizes = dataclasses.replace(SMOKE if arguments.smoke else Sizes(), **changed)
    folder = arguments.results / ("smoke" * arguments.smoke)
    options = [word for word in sys.argv[1:] if word not in MEASURES]
    for name in names:
        (folder / f"{name}.json").unlink(missing_ok=True)
        if MEASURES[name].added_flush and not simulation.is_on():
            simulation.run_inside(MEASURES[name].added_flush, [name, *options])
        else:
            measure(name, sizes, arguments.scratch.resolve(), folder)
    return 0 if simulation.is_on() else sum_up(names, folder)


def measure(name: str, sizes: Sizes, scratch: Path, folder: Path) -> None:
    print(f"\n## {name}: {MEASURES[name].title}\n", flush=True)
    result = Result.begin(sizes, scratch)
    MEASURES[name].run(sizes, scratch, result)
    result.save(folder / f"{name}.json")
    print(f"{report.measure_table(name, result)}\n\nTook {result.seconds:.0f} s.", flush=True)


def sum_up(names: list[str], folder: Path) -> int:
    found = {name: result for name, result in results.load(folder).items() if name in names}
    for title, listed in (("Aims", aims.BESIDE_PEERS + aims.OWN), ("Aims, simulated", aims.SIMULATED)):
        judged = [aim for aim in listed if aim.value(found) is not None]
        if judged and not any(result.smoke for result in found.values()):
            print(f"\n## {title}\n\n{report.aims_table(judged, found)}")
    failed = [name for name in names if name not in found or found[name].failed]
    print(f"\nSaved in {folder}." + (f" Failed: {', '.join(failed)}." if failed else ""), file=sys.stderr)
    return 1 if failed else 0


def publish(names: list[str], folder: Path) -> int:
    """Saved results replace the published ones of their measures; the others stay."""
    from . import chart  # Slow to import.

    saved = {name: result for name, result in results.load(folder).items() if name in names}
    if any(result.smoke for result in saved.values()):
        sys.exit(f"{folder} holds a smoke run, whose figures mean nothing; run ./dev bench without --smoke")
    for name, result in saved.items():
        result.failed = dict.fromkeys(result.failed, "failed")  # The messages name this machine's paths.
        result.save(_PUBLISHED / f"{name}.json")
    published = results.load(_PUBLISHED)
    if not published:
        sys.exit(f"{folder} holds no results; run ./dev bench first")
    chart.draw(published, ROOT / "docs" / "benchmarks.svg")
    for page in (ROOT / "docs" / "benchmarks.md", ROOT / "README.md"):
        report.fill(page, published)
    print(f"Published {len(saved)} new results, {len(published)} in all.", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
