"""--exec, --exec-on and --on-role-change."""

import signal
from pathlib import Path

from harness import BANK, GUARD, wait_until


class Script:
    """A shell command that notes its starts and signals, and has a child."""

    def __init__(self, cluster, name="script"):
        self.path = cluster.folder / f"{name}.notes"
        self.path.touch()
        self.command = f"""
            note() {{ echo "$@" >>'{self.path}'; }}
            trap 'note stop TERM; exit 0' TERM; trap 'note stop INT; exit 9' INT; trap 'note hangup 1' HUP
            sleep 1000 &
            note start $$ $! "$REDOUBT_ROLE" "$REDOUBT_EPOCH" "$REDOUBT_PATH" "$LD_PRELOAD"
            while :; do wait; done"""

    def notes(self, kind):
        return [line.split()[1:] for line in self.path.read_text().splitlines() if line.startswith(kind)]

    def wait(self, kind, count=1):
        wait_until(lambda: len(self.notes(kind)) >= count, f"the script to note {kind} {count} times")
        return self.notes(kind)[count - 1]


def wait_gone(*pids):
    def gone(pid):
        try:
            return "\tZ " in Path(f"/proc/{pid}/status").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return True

    wait_until(lambda: all(map(gone, pids)), f"processes {pids} to end")


def test_the_application_and_the_hook_follow_the_role(cluster):
    first, second, hook = Script(cluster, "first"), Script(cluster, "second"), Script(cluster, "hook")
    note_role = ("echo role $REDOUBT_NODE $REDOUBT_DATABASE $REDOUBT_PREVIOUS_ROLE $REDOUBT_ROLE"
                 f" >>'{hook.path}'")
    a = cluster.primary("--exec", first.command, "--on-role-change", note_role + "; false", schema=BANK)
    b = cluster.standby(a, "--exec", second.command, "--exec-on", "always")
    assert first.wait("start")[2:] == ["primary", "1", str(a.db), str(GUARD)]
    assert second.wait("start")[2] == "standby"

    b.cli("promote")
    assert second.wait("start", 2)[2:4] == ["primary", "2"]
    wait_gone(*first.wait("start")[:2], *second.wait("start")[:2])
    hook.wait("role", 2)
    assert hook.notes("role") == [["a", "app", "primary"], ["a", "app", "primary", "standby"]]
    assert len(first.notes("start")) == 1

    a.cli("promote")
    assert first.wait("start", 2)[2:4] == ["primary", "3"]


def test_signals_reach_the_application(cluster):
    script = Script(cluster)
    node = cluster.primary("--exec", script.command, schema=BANK)
    pids = script.wait("start")[:2]
    node.process.signal(signal.SIGHUP)
    script.wait("hangup")

    node.process.signal(signal.SIGUSR1)
    script.wait("start", 2)
    wait_gone(*pids)
    node.stop()
    assert script.notes("stop") == [["TERM"], ["TERM"]]


def test_the_daemon_ends_with_the_applications_status_after_logging_its_commits(cluster):
    node = cluster.node("a", "--create", "--sync", "--min-in-sync", 0, "--exec",
                        'sqlite3 "$REDOUBT_PATH" "CREATE TABLE t(x)" && exit 42')
    assert node.start(wait=False).process.wait() == 42, node.log()
    assert b"CREATE TABLE t(x)" in cluster.restore(node).read_bytes()


def test_nothing_outlives_a_killed_daemon(cluster):
    script = Script(cluster)
    node = cluster.primary("--exec", script.command, schema=BANK)
    pids = script.wait("start")[:2]
    node.kill()
    wait_gone(*pids)


def program(cluster, body):
    """A command that runs Python as a single program, with the database open as `db`."""
    path = cluster.folder / "program.py"
    path.write_text("import os, signal, sqlite3, sys, time\n"
                    "db = sqlite3.connect(os.environ['REDOUBT_PATH'], isolation_level=None)\n" + body)
    return f"/usr/bin/python3 '{path}' 2>&1"


def test_an_application_that_dies_of_a_switchover_leaves_the_daemon_running(cluster):
    command = program(cluster, "while True: db.execute('UPDATE counter SET transfers = transfers + 1')")
    old = cluster.primary("--sync", "--exec", command, schema=BANK)
    new = cluster.standby(old, "--exec", command)
    for _ in range(4):
        commits = old.wait_healthy()["commits"]
        old.wait_for(lambda status: status["commits"] > commits + 5, "its application to write")
        new.cli("promote")
        old, new = new, old
    assert old.wait_healthy() and new.running


def test_a_follower_starts_its_application_only_with_a_copy(cluster):
    command = program(
        cluster, "print('rows', db.execute('SELECT count(*) FROM account').fetchone(), flush=True)\n"
        "signal.signal(signal.SIGHUP, lambda *_: sys.exit(7))\nprint('ready', flush=True)\ntime.sleep(999)")
    primary = cluster.primary(schema=BANK)
    for name, options in (("b", []), ("r", ["--tables"])):
        primary.pause()
        follower = cluster.standby(primary, *options, "--exec", command, "--exec-on", "always", name=name,
                                   wait=False)
        follower.wait_problem()
        primary.resume()
        follower.wait_log("rows (500,)\nready")
        follower.process.signal(signal.SIGHUP)
        assert follower.process.wait() == 7
