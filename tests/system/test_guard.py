"""The guard in real programs, beside a real daemon. `./dev languages` installs those that CI leaves out."""

import os
import re
import sqlite3
import sys
from pathlib import Path

import pytest

from harness import BUILD, GUARD, REDOUBT, scalar, wait_until
from harness.processes import run

SCHEMA = "CREATE TABLE t(id INTEGER PRIMARY KEY, x)"
INSERT = "INSERT INTO t(x) VALUES (1)"
SOURCES, BUILT = Path(__file__).parent / "languages", BUILD / "languages"
OPTIONAL = pytest.mark.skipif(not os.environ.get("REDOUBT_LANGUAGES"), reason="run ./dev languages")
PROGRAMS = {
    "python": [sys.executable, SOURCES / "insert.py"],
    "shell": ["sh", "-c", f'sqlite3 -bail "$0" ${{1:+".load $1"}} "{INSERT}"'],
    "django": [sys.executable, SOURCES / "insert_django.py"],
    "rails": ["ruby", SOURCES / "insert.rb"],
    "php": ["php", "-d", f"sqlite3.extension_dir={BUILD}", SOURCES / "insert.php"],
    "node": ["env", f"NODE_PATH={BUILT}/node_modules", "node", SOURCES / "insert.js"],
    "go": [BUILT / "insert_go"],
}


@pytest.mark.parametrize("language, preloading_reaches_it", [
    ("python", True), ("shell", True), ("django", True),
    pytest.param("rails", True, marks=OPTIONAL), pytest.param("php", False, marks=OPTIONAL),
    pytest.param("node", False, marks=OPTIONAL), pytest.param("go", True, marks=OPTIONAL)])
def test_a_program_commits_with_the_daemon_and_is_refused_without(cluster, language, preloading_reaches_it):
    primary = cluster.primary("--sync", schema=SCHEMA)
    loaded = [*PROGRAMS[language], primary.db, GUARD]
    preloaded = [REDOUBT, "run", "--", *PROGRAMS[language], primary.db]
    ways = [loaded, [REDOUBT, "run", "--", *loaded]] + [preloaded] * preloading_reaches_it
    for command in ways:
        run(command).expect(0)
    primary.catch_up()
    assert primary.status()["unguarded_commits"] == 0

    primary.kill()
    for command in ways:
        result = run(command)
        assert result.code != 0 and "readonly database" in result.out + result.err, result
    assert scalar(primary.db, "SELECT count(*) FROM t") == len(ways)
    if not preloading_reaches_it:
        run(preloaded).expect(0)


def test_it_links_only_the_runtimes():
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", run(["readelf", "-d", GUARD]).expect(0).out)
    assert "libc" in needed
    assert set(needed) <= {"libc", "libm", "libstdc++", "libgcc_s", "ld-linux-x86-64", "ld-linux-aarch64"}


def test_a_waiting_commit_learns_at_once_that_the_daemon_was_killed(cluster):
    primary = cluster.primary("--sync", "--sync-timeout", "1h", schema=SCHEMA)
    session = cluster.session(primary, guarded=True)
    primary.pause()
    session.send(INSERT)
    wait_until(lambda: scalar(primary.db, "SELECT count(*) FROM t"), "the commit to show locally")
    assert not session.answered()
    primary.kill()
    with pytest.raises(sqlite3.OperationalError) as failure:
        session.receive()
    assert failure.value.sqlite_errorcode == sqlite3.SQLITE_IOERR_FSYNC


def test_run_passes_on_arguments_and_the_exit_status(cluster):
    result = cluster.redoubt("run", "--", "sh", "-c", 'echo "$LD_PRELOAD|$1"; exit 7', "sh", "--help $x",
                             code=7, env={"LD_PRELOAD": "libm.so.6"})
    assert result.out == f"{GUARD}:libm.so.6|--help $x\n"
    assert "cannot run no-such-program" in cluster.redoubt("run", "--", "no-such-program", code=1).err
