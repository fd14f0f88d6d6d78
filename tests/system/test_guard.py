"""The guard in real programs, beside a real daemon. `./dev languages` installs those that CI leaves out."""

import os
import re
import sqlite3
import sys
from pathlib import Path

import pytest

from harness import BUILD, GUARD, REDOUBT, scalar, wait_until
from harness.processes import run
from harness.roles import sync_pair

SCHEMA = "CREATE TABLE t(id INTEGER PRIMARY KEY, x)"
INSERT = "INSERT INTO t(x) VALUES (1)"
SOURCES, BUILT = Path(__file__).parent / "languages", BUILD / "languages"
OPTIONAL = pytest.mark.skipif(not os.environ.get("REDOUBT_LANGUAGES"), reason="run ./dev languages")
NODE = ["env", f"NODE_PATH={BUILT}/node_modules", "node"]
PROGRAMS = {
    "python": [sys.executable, SOURCES / "insert.py"],
    "shell": ["sh", "-c", f'sqlite3 -bail "$0" ${{1:+".load $1"}} "{INSERT}"'],
    "django": [sys.executable, SOURCES / "insert_django.py"],
    "rails": ["ruby", SOURCES / "insert.rb"],
    "php": ["php", "-d", f"sqlite3.extension_dir={BUILD}", SOURCES / "insert.php"],
    "node": [*NODE, SOURCES / "insert.js"],
    "go": [BUILT / "insert_go"],
}


@pytest.mark.parametrize("language, preloading_reaches_it", [
    ("python", True), ("shell", True), ("django", True),
    pytest.param("rails", True, marks=OPTIONAL), pytest.param("php", False, marks=OPTIONAL),
    pytest.param("node", False, marks=OPTIONAL), pytest.param("go", True, marks=OPTIONAL)])
def test_a_program_commits_with_the_daemon_and_is_refused_without(cluster, language, preloading_reaches_it):
    primary = cluster.primary("--sync", "--min-in-sync", 0, schema=SCHEMA)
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


@pytest.mark.parametrize("opening", ['new (require("node:sqlite").DatabaseSync)',
                                     pytest.param('new (require("better-sqlite3"))', marks=OPTIONAL)])
def test_node_is_guarded_with_no_edit(cluster, opening):
    primary = cluster.primary("--sync", "--min-in-sync", 0, schema=SCHEMA)
    program = cluster.folder / "app.js"
    program.write_text(f'{opening}(process.argv[2]).exec("{INSERT}");')
    (cluster.folder / "node_modules").symlink_to(BUILT / "node_modules")
    command = ["node", "-r", BUILD / "redoubt_guard.cjs", program, primary.db]
    run(command).expect(0)
    primary.kill()
    assert "readonly database" in run(command).expect(1).err
    assert scalar(primary.db, "SELECT count(*) FROM t") == 1


def test_it_links_only_the_c_library():
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", run(["readelf", "-d", GUARD]).expect(0).out)
    assert "libc" in needed
    assert set(needed) <= {"libc", "libm", "ld-linux-x86-64", "ld-linux-aarch64"}


@pytest.mark.parametrize("blocking_locks", [False, pytest.param(True, marks=OPTIONAL)])
def test_no_retry_succeeds_without_an_acknowledgement(cluster, blocking_locks):
    primary, standby = sync_pair(cluster, "--sync-timeout", "1s", schema=SCHEMA)
    wrapper = ["env", f"LD_LIBRARY_PATH={BUILT}/blocking-locks"] if blocking_locks else []
    session = cluster.session(primary, guarded=True, wrapper=wrapper)
    assert session.execute("SELECT sqlite_compileoption_used('ENABLE_SETLK_TIMEOUT')") == [(blocking_locks,)]
    insert = "INSERT OR IGNORE INTO t VALUES (7, 'once')"

    def fails(code, *statements):
        with pytest.raises(sqlite3.OperationalError) as failure:
            for statement in statements:
                session.execute(statement)
        assert failure.value.sqlite_errorcode == code

    standby.pause()
    for attempt in ([insert], [insert], ["BEGIN IMMEDIATE", "SELECT * FROM t", "COMMIT"]):
        fails(sqlite3.SQLITE_IOERR_FSYNC, *attempt)
    standby.kill()
    primary.wait_problem("waiting for b")
    fails(sqlite3.SQLITE_READONLY, insert)
    fails(sqlite3.SQLITE_READONLY, "BEGIN IMMEDIATE")
    standby.start()
    primary.wait_healthy()
    session.execute(insert)
    primary.kill()
    standby.cli("promote", "--force")
    assert scalar(standby.db, "SELECT x FROM t") == "once"


@OPTIONAL
def test_a_binding_that_drops_errors_returns_only_once_the_commit_is_safe(cluster):
    primary, standby = sync_pair(cluster, schema=SCHEMA)
    standby.pause()
    program = cluster.spawn([*NODE, SOURCES / "returning.js", primary.db, GUARD])
    wait_until(lambda: scalar(primary.db, "SELECT count(*) FROM t"), "the commit to show locally")
    primary.kill()
    standby.kill()
    primary.start(wait=False).wait_problem("confirmed")
    assert program.running
    standby.start()
    assert program.wait() == 0
    standby.kill()
    assert scalar(cluster.restore(standby), "SELECT count(*) FROM t") == 1


@pytest.mark.parametrize("page_size", [512, 4096, 65536])
def test_commits_padded_without_powersafe_overwrite_count_as_guarded(cluster, page_size):
    primary, standby = sync_pair(cluster, schema=f"PRAGMA page_size={page_size}; VACUUM; {SCHEMA}")
    assert scalar(primary.db, "PRAGMA page_size") == page_size
    inserts = [f"INSERT INTO t(x) VALUES (randomblob({size * 37}))" for size in range(200)]
    run([REDOUBT, "run", "--", "sqlite3", "-bail", f"file:{primary.db}?psow=0", ".timeout 60000",
         "PRAGMA synchronous=FULL", *inserts]).expect(0)
    cluster.converge(primary, standby)
    assert primary.status()["unguarded_commits"] == 0


def test_run_passes_on_arguments_and_the_exit_status(cluster):
    result = cluster.redoubt("run", "--", "sh", "-c", 'echo "$LD_PRELOAD|$1"; exit 7', "sh", "--help $x",
                             code=7, env={"LD_PRELOAD": "libm.so.6"})
    assert result.out == f"{GUARD}:libm.so.6|--help $x\n"
    assert "cannot run no-such-program" in cluster.redoubt("run", "--", "no-such-program", code=1).err
