"""Making a whole copy: seeding a standby, and restoring."""

from functools import cache
from pathlib import Path

from ..bank import WIDE_ROW, Bank
from ..run import Case, Run, measure
from ..sizes import GIB, MB
from ..systems.litestream import Litestream
from ..systems.postgres import Postgres, releases
from ..systems.redoubt import Redoubt
from ..systems.site import Site
from ..usage import peak_mib

_COLUMNS = dict(seconds="Seconds", rate="MB/s", memory="Peak memory, MiB")


def _bank(run: Run, size: int) -> Bank:
    return Bank.of_size(size // run.sizes.shrink, noisy=True)


def _megabytes(site: Site) -> float:
    return site.bank.accounts * WIDE_ROW / MB


def _redoubt_cases(run: Run, size: int, label: str) -> dict[str, Case]:
    @cache
    def source() -> Redoubt:
        return Redoubt.primary(run, bank=_bank(run, size))

    def seeding() -> Case:
        primary = source()
        while True:
            standby = primary.unseeded()
            seconds = standby.seconds_until_visible(primary.mark(), standby.start)
            primary.compare(standby)
            memory = peak_mib(standby.process())
            standby.remove()
            yield {"seconds": seconds, "rate": _megabytes(primary) / seconds, "memory": memory}

    def restoring() -> Case:
        while True:
            figures = source().restore()
            yield figures | {"rate": _megabytes(source()) / figures["seconds"]}

    return {f"redoubt seeds {label}": seeding(), f"redoubt restores {label}": restoring()}


@measure(_COLUMNS, simulated_too=True)
def copy(run: Run) -> None:
    """seeding and restoring 500 MB"""
    size = 500 * MB

    def postgres(programs: Path) -> Case:
        primary = Postgres.primary(run, programs, _bank(run, size))
        while True:
            standby = Postgres(run, programs, primary.bank)
            run.settle()
            seconds = standby.copy_from(primary)
            standby.start()
            primary.check(standby)
            standby.remove()
            yield {"seconds": seconds, "rate": _megabytes(primary) / seconds}

    def litestream() -> Case:
        source = Litestream(run, _bank(run, size))
        source.back_up()
        while True:
            figures = source.restore()
            yield figures | {"rate": _megabytes(source) / figures["seconds"]}

    run.interleave({**_redoubt_cases(run, size, "500 MB"),
                    **{name: postgres(programs) for name, programs in releases("pg_basebackup").items()},
                    **run.unless_simulated({"Litestream restores": litestream()})})


@measure(_COLUMNS)
def copy_growth(run: Run) -> None:
    """seeding and restoring 1 GiB, and a tenth of it"""
    run.interleave({**_redoubt_cases(run, GIB // 10, "0.1 GiB"), **_redoubt_cases(run, GIB, "1 GiB")})
