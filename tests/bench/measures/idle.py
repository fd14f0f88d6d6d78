"""What a daemon costs while nothing is written."""

import json
import time

from harness import REDOUBT, execute, wait_until

from ..run import Case, Run, counted, measure
from ..usage import cpu_seconds, resident_mib, threads

_SETTLING_SECONDS = 12  # Idle threads end after 10.


@measure(cpu="CPU, % of a core", memory="Resident memory, MiB", threads="Threads")
def idle(run: Run) -> None:
    """one daemon with one idle database, and with 200"""
    def trials(count: int) -> Case:
        node = run.cluster.node(run.name("node"), http=True)
        paths = [node.db.with_name(f"db{number}.db") for number in range(count)]
        config = node.db.with_name("redoubt.toml")
        config.write_text("".join(f"[[database]]\npath = {json.dumps(str(path))}\ncreate = true\n"
                                  for path in paths))
        daemon = run.cluster.spawn([REDOUBT, "serve", "--config", config, "--listen", node.address,
                                    "--http", node.http, "--key", node.key])

        def all_have(field: str, value: object) -> bool:
            result = node.cli("status", "--json", code=None)
            return bool(result.out) and [each[field]
                                         for each in result.json()["databases"]] == [value] * count

        wait_until(lambda: all_have("writable", True), "every database to start")
        for path in paths:
            execute(path, "CREATE TABLE t(x)")
        wait_until(lambda: all_have("commits", 2), "every commit to be logged")
        time.sleep(0 if run.sizes.is_smoke else _SETTLING_SECONDS)
        while True:
            before, seconds = cpu_seconds(daemon), 3 * run.sizes.seconds
            time.sleep(seconds)
            yield {"cpu": (cpu_seconds(daemon) - before) / seconds * 100, "memory": resident_mib(daemon),
                   "threads": threads(daemon)}

    run.interleave({counted(count, "database"): trials(count) for count in (1, run.sizes.idle_databases)})
