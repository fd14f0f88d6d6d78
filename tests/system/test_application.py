"""--exec, --exec-on and --on-role-change."""

import resource
import signal
from pathlib import Path

from harness import BANK, GUARD, query, wait_until
from harness.groups import group_node
from harness.proxies import Client, web_nodes
from harness.web import fetch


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


def test_a_switchover_takes_no_lock_while_the_application_runs(cluster):
    """A connection with a shared cache, as Gitea's, does not wait for one either."""
    command = program(cluster, """
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
db.execute('PRAGMA busy_timeout = 0')
print('ready', flush=True)
while not signal.sigpending(): db.executescript('BEGIN IMMEDIATE; COMMIT;' * 100)""")
    nodes = [cluster.primary("--exec", command, schema=BANK)]
    nodes.append(cluster.standby(nodes[0], "--exec", command))
    for turn, (old, new) in enumerate([nodes, nodes[::-1]] * 8):
        wait_until(lambda: old.log().count("ready") > turn // 2, "its application to start")
        new.cli("promote")
        assert "locked" not in old.log()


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
        wait_until(lambda: follower.log().count("ready") == 2, "the application to start again")
        assert "exited with status 7" in follower.log()


def test_a_standby_whose_application_keeps_crashing_goes_on_replicating(cluster):
    primary, mended = cluster.primary(schema=BANK), cluster.folder / "mended"
    standby = cluster.standby(primary, "--exec", f"[ -e {mended} ] && exec sleep 999; exit 2", "--exec-on",
                              "always")
    standby.wait_problem("keeps exiting", "status 2")
    cluster.bank_writer(primary, count=5).finish()
    cluster.converge(primary, standby)
    mended.touch()
    standby.wait_healthy()


def test_behind_a_proxy_an_application_that_crashes_is_restarted(cluster):
    node, = web_nodes(cluster, "a")
    before = Client(node).get("/echo").json()["pid"]
    assert Client(node).get("/crash").status == 502
    wait_gone(before)
    assert Client(node).get("/echo").json()["pid"] != before


def test_the_application_starts_as_if_started_directly(cluster):
    script = Script(cluster)
    node = group_node(cluster, "a", ["app"],
                      exec='echo "has $(ulimit -Sn) [$NOTIFY_SOCKET] $KEPT";' + script.command)
    node.wrapper = ["prlimit", "--nofile=1024:"]
    node.start(env={"NOTIFY_SOCKET": str(cluster.folder / "notify"),
                    "KEPT": "kept"}).wait_log("has 1024 [] kept")
    assert resource.prlimit(node.process.pid, resource.RLIMIT_NOFILE)[0] > 1024
    script.wait("start")
    node.reload()
    script.wait("hangup")


def test_an_application_that_dies_of_a_reload_is_started_again(cluster):
    node = cluster.primary("--exec", "echo running; exec sleep 999", schema=BANK)
    node.wait_log("running")
    node.hang_up("running")


def test_the_application_stops_before_the_file_goes_read_only(cluster):
    release = cluster.folder / "release"
    command = program(cluster, f"""
def finish(*_):
    while not os.path.exists('{release}'): time.sleep(0.01)
    db.execute("CREATE TABLE farewell(x)")
    sys.exit()
signal.signal(signal.SIGTERM, finish)
print('ready', flush=True)
time.sleep(999)""")
    old = cluster.primary("--sync", "--exec", command, schema=BANK, http=True)
    new = cluster.standby(old)
    old.wait_log("ready")
    promotion = cluster.spawn(new.cli_command("promote"))
    old.wait_log("stopping the application")
    assert fetch(old.http, "/primary") == (503, "app: it is handing over to another node\n")
    release.touch()
    assert promotion.wait() == 0
    assert query(new.db, "SELECT * FROM farewell") == []


def test_a_program_that_the_guard_does_not_reach_is_named_before_it_commits(cluster):
    body = "db.execute('SELECT * FROM account')\nprint('ready', flush=True)\ntime.sleep(999)"
    guarded, bare = (cluster.primary("--sync", "--min-in-sync", 0, "--exec", start + program(cluster, body),
                                     schema=BANK, name=name) for name,
                     start in [("a", ""), ("b", "LD_PRELOAD= ")])
    guarded.wait_log("ready")
    bare.wait_log("the guard did not reach process")
    assert "--proxy" in bare.log() and "did not reach" not in guarded.log()
