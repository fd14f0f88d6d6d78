"""The commands that messages print work as printed, and a forced promotion is never offered on a guess."""

import re
import shutil
import signal

import pytest

from harness import BANK, ROOT, assert_same_pages, bank, execute, query, wait_until
from harness.advice import all_that_is_said, commands, notices, obey, wait_notice
from harness.certificates import Authority
from harness.etcd import Etcd
from harness.groups import group_node, group_of_nodes
from harness.processes import run
from harness.roles import settle, wait_in_sync
from harness.trouble import flip_byte

FORCE = "promote --force"
ODD = "-it's \"$HOME\" `echo forged` %s\\"


@pytest.fixture(autouse=True)
def odd_key(cluster):
    cluster.key = cluster.folder / "the `key`'s file"


def odd_primary(cluster, *options):
    """Its file, its data directory and its database all have names that a shell would misread."""
    return cluster.primary(f"--database={ODD}", "--data-dir", cluster.folder / "a" / "data & more", *options,
                           db=cluster.folder / "a" / f"{ODD}.db", schema=BANK)


def wait_members(count, *nodes):
    for node in nodes:
        node.wait_for(lambda status: len(status["members"]) == count, "to know the members")


def etcd_pair(cluster, etcd, *options):
    options = [*etcd.options(), "--min-in-sync", 0, *options]
    primary = cluster.primary(*options, schema=BANK, http=True)
    standby = cluster.standby(primary, *options, http=True)
    standby.wait_for(lambda status: status["election"]["may_lead"]
                     and len(status["election"]["in_sync"]) == 2, "to be able to lead")
    return primary, standby


def test_no_source_spells_out_a_command_that_lacks_its_node_or_its_file():
    bare = re.compile(r'^[^/]*".*`redoubt (promote|forget|failover|reload|verify|adopt`|release`)')
    sources = [path for top in ("shared", "primary", "applier", "replica", "daemon")
               for path in (ROOT / top).rglob("*.cc") if path.name != "printed_command.cc"]
    assert [(path.name, line) for path in sources for line in path.read_text().splitlines()
            if bare.match(line)] == []


# Members that are gone.


@pytest.mark.parametrize("name", ["b", "status", "b c", "[b,c]", ODD])
def test_writes_that_wait_for_a_standby(cluster, name):
    primary = odd_primary(cluster, "--sync", "--min-in-sync", 0)
    standby = cluster.standby(primary, name=name, db=cluster.folder / "b" / "app.db")
    wait_in_sync(primary, standby)
    standby.kill()
    problem = primary.wait_problem("writes are waiting")
    assert len(commands(problem)) == 1
    obey(cluster, problem, "forget")
    cluster.bank_writer(primary, guarded=True, count=1).finish()
    assert not primary.follower(name)


def test_commands_follow_the_certificates_of_a_reloaded_configuration(cluster):
    authority = Authority(cluster.folder, "our ca")
    first, second = authority.issue("first"), authority.issue("second")
    primary = group_node(cluster, "a", "xy", tls_ca=str(authority.file))
    primary.tls = authority.options(first)
    primary.settings.update(tls_cert=str(first.file), tls_key=str(first.key))
    primary.start()
    primary.tls = authority.options(second)
    primary.settings.update(tls_cert=str(second.file), tls_key=str(second.key))
    primary.reload()
    primary.wait_log("reloaded the certificate")
    shutil.rmtree(first.file.parent)
    said = primary.cli("forget", "nobody", "--database", "y", code=1).err
    assert "Node a " in obey(cluster, said, "status").out


@pytest.mark.parametrize("way", ["forget", FORCE])
def test_a_restarted_primary_that_waits_for_its_members(cluster, way):
    primary, *standbys = group_of_nodes(cluster, "abc", "xy", group="shop")
    for node in (*standbys, primary):
        node.stop()
    primary.start().wait_problem("not confirmed", "b, c")
    said = primary.cli("status").out
    for words in ("forget b", "forget c") if way == "forget" else [FORCE]:
        obey(cluster, next(line for line in said.splitlines() if line.startswith("y: PROBLEM")), words)
    primary.wait_all(lambda status: status["writable"], "to take writes")


def test_a_primary_with_too_few_standbys_in_sync(cluster):
    primary = cluster.primary("--sync", schema=BANK)
    standby = cluster.standby(primary)
    wait_in_sync(primary, standby)
    standby.stop()
    problem = primary.wait_problem("restart this node with --min-in-sync 0")
    primary.options += ["--min-in-sync", "0"]
    primary.restart()
    obey(cluster, problem, "forget")
    primary.wait_writable()
    cluster.bank_writer(primary, guarded=True, count=1).finish()


def test_an_application_that_does_not_start(cluster):
    primary = cluster.primary("--sync", "--exec", "exec sleep 1000", schema=BANK)
    primary.wait_log("the application starts once")
    line = next(line for line in primary.log().splitlines() if "the application starts once" in line)
    assert "--min-in-sync" in obey(cluster, line, "status").out


# A primary that is lost, or wrong.


@pytest.mark.parametrize("source", ["promote", "dashboard"])
def test_a_lost_primary_is_replaced_by_a_standby_without_a_delay(cluster, source):
    primary = odd_primary(cluster)
    delayed = cluster.standby(primary, "--delay", "1h", name="delayed", http=True)
    standby = cluster.standby(primary, f"--database={ODD}", http=True)
    replica = cluster.standby(primary, "--tables", name="replica", http=True)
    wait_members(3, delayed, standby)
    primary.kill()
    for node in (delayed, standby, replica):
        node.wait_problem()
    for node in (delayed, replica):
        assert FORCE not in node.cli("promote", code=1).err + node.cli("status").out + node.log()
    said = standby.cli("promote", code=1).err if source == "promote" else wait_notice(delayed, FORCE)
    assert re.search("only if[^`]*`redoubt promote --force", said, re.IGNORECASE)
    assert "forget a" not in notices(standby)
    obey(cluster, said, FORCE)
    standby.wait_writable()


def test_a_lone_delayed_standby_is_not_offered(cluster):
    primary = cluster.primary(schema=BANK)
    delayed = cluster.standby(primary, "--delay", "1h", http=True)
    primary.kill()
    wait_notice(delayed, "The primary cannot be seen")
    assert FORCE not in all_that_is_said(delayed)


def test_a_primary_that_came_back_with_another_database(cluster, pair):
    primary, standby = pair
    wait_members(2, standby)
    primary.stop()
    primary.delete_database()
    shutil.rmtree(primary.data_dir)
    primary.options.append("--create")
    primary.start()
    obey(cluster, standby.wait_problem("another database", FORCE), FORCE)
    standby.wait_writable()


@pytest.mark.parametrize("right", [0, 1], ids=["the primary", "the standby"])
def test_a_primary_that_was_rolled_back(cluster, pair, right):
    primary, standby = pair
    primary.stop()
    earlier = {path: path.read_bytes() for path in primary.db.parent.rglob("*") if path.is_file()}
    primary.start().wait_writable()
    bank.transfer(primary.db, "later")
    standby.catch_up()
    standby.stop()
    primary.stop()
    for path in primary.db.parent.rglob("*"):
        if path.is_file():
            path.write_bytes(earlier[path]) if path in earlier else path.unlink()
    problems = [node.wait_problem("rolled back", FORCE) for node in (primary.start(), standby.start())]
    # Each offers itself, and shows the way to the other.
    assert f"Node {pair[right].name} " in obey(cluster, problems[1 - right], "status").out
    obey(cluster, problems[right], FORCE)
    settle(cluster, pair[right], pair[1 - right])
    assert bank.tokens(primary.db) == ({"later"} if right else set())


def test_two_epochs_of_one_number(cluster, pair):
    old, left = pair
    right = cluster.standby(old, name="c")
    wait_members(3, left, right)
    old.stop()
    right.stop()
    left.cli("promote", "--force")
    left.stop()
    right.start().cli("promote", "--force")
    left.start()
    obey(cluster, right.wait_problem("epoch 2 of its own"), FORCE)
    settle(cluster, right, left)


@pytest.mark.parametrize("lost", ["successor", "bystander"])
def test_a_switchover_that_a_crash_left_half_done(cluster, pair, lost):
    old, new = pair
    other = cluster.standby(old, name="c")
    wait_members(3, new, other)
    new.stop()
    new.start(env={"REDOUBT_CRASH_AT": "step-down-answered"})
    settle(cluster, old, new, other)
    if lost == "bystander":
        other.kill()
    new.cli("promote", code=1)
    assert new.process.wait() == -signal.SIGKILL
    heir, words = (other, "stepped down for b") if lost == "successor" else (new.start(), "for this node")
    obey(cluster, heir.wait_problem(words, FORCE), FORCE)
    settle(cluster, heir, old)


def test_a_switchover_that_the_primary_refuses_points_at_the_primary(cluster):
    primary = cluster.primary(schema=BANK)
    standby = cluster.standby(primary, "--advertise", cluster.address())
    assert "Node a " in obey(cluster, standby.cli("promote", code=1).err, "status").out


def test_promoting_all_without_the_primary(cluster, pair):
    primary, standby = pair
    primary.kill()
    standby.wait_problem()
    assert "Node b " in obey(cluster, standby.cli("promote", "--all", code=1).err, "status").out


# Groups.


def test_a_standby_that_lacks_a_database_of_its_group(cluster):
    old = group_node(cluster, "a", "xy", group="shop")
    old.start().wait_grouped("primary")
    new = group_node(cluster, "b", "x", follow=old.address)
    new.start().wait_problem("together")
    old.kill()
    obey(cluster, new.cli("promote", "--force", code=1).err, "--partial")
    new.wait_grouped("primary")


def test_an_application_whose_databases_are_on_two_nodes(cluster):
    a = group_node(cluster, "a", "xy").start()
    b = group_node(cluster, "b", "xy", follow=a.address)
    b.start().wait_all(lambda status: status["healthy"], "to follow")
    b.cli("promote", "--database", "y")
    b.settings["exec"] = "exec sleep 1000"
    b.restart()
    b.wait_all(lambda status: status["connected"] or status["writable"], "to be in contact")
    obey(cluster, b.wait_problem("promote --all"), "promote --all")
    b.wait_all(lambda status: status["writable"], "to take writes")


# Table replicas.


@pytest.mark.parametrize("table", ["orders", "order items, #1", "main.t", "two\nlines", ODD])
def test_a_row_that_stops_a_table_replica(cluster, table):
    quoted = '"' + table.replace('"', '""') + '"'
    primary = cluster.primary(schema=f"CREATE TABLE {quoted}(x); INSERT INTO {quoted} VALUES ('`true`')")
    replica = cluster.standby(primary, "--tables", f"--database={ODD}")
    execute(replica.db, f"DELETE FROM {quoted}")
    execute(primary.db, f"UPDATE {quoted} SET x = 'new'")
    problem = replica.wait_problem("reload")
    assert len(commands(problem)) == 1
    obey(cluster, problem, "reload")
    replica.wait_healthy()
    assert query(replica.db, f"SELECT * FROM {quoted}") == [("new", )]


def test_a_table_that_the_source_could_not_read(cluster):
    primary = cluster.primary(schema="CREATE TABLE good(x); CREATE TABLE bad(x); INSERT INTO bad VALUES (1)")
    replica = cluster.standby(primary, "--tables")
    session = cluster.session(primary)
    (root, ), = session.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'bad'")
    session.execute("PRAGMA writable_schema = ON")
    session.execute("UPDATE sqlite_schema SET rootpage = 9999 WHERE name = 'bad'")
    problem = replica.wait_problem("cannot read all of bad")
    session.execute(f"UPDATE sqlite_schema SET rootpage = {root} WHERE name = 'bad'")
    obey(cluster, problem, "reload")
    replica.wait_healthy()
    assert query(replica.db, "SELECT * FROM bad") == [(1, )]


def test_an_excluded_table_that_is_still_in_a_replica(cluster):
    primary = cluster.primary(schema="CREATE TABLE orders(x); CREATE TABLE [it's `secret`](x)")
    replica = cluster.standby(primary, "--tables", db=cluster.folder / "b" / "my copy.db")
    replica.options += ["--exclude", "[it's `secret`]"]
    replica.restart()
    obey(cluster, replica.wait_problem("still here"), "sqlite3")
    replica.wait_healthy()


def cascade(cluster):
    primary = cluster.primary(schema=BANK, http=True)
    standby = cluster.standby(primary, http=True)
    return primary, standby, cluster.standby(standby, "--tables", name="replica", http=True)


def test_a_stopped_replica_is_forgotten_where_its_log_is_kept(cluster):
    primary, standby, replica = cascade(cluster)
    replica.stop()
    said = wait_notice(primary, "forget replica")
    assert FORCE not in all_that_is_said(primary, standby)
    obey(cluster, said, "forget")
    assert not standby.follower("replica")
    wait_notice(primary, "All is well")


def test_a_frozen_standby_is_no_reason_to_promote_what_follows_it(cluster):
    primary, standby, replica = cascade(cluster)
    second = cluster.standby(standby, name="c", http=True)
    standby.pause()
    for node in (replica, second):
        node.wait_problem("silent")
    assert FORCE not in all_that_is_said(primary, replica, second)
    standby.resume()
    wait_notice(primary, "All is well")


def test_a_follower_of_a_standby_that_lost_its_primary_points_at_that_standby(cluster):
    primary, standby, replica = cascade(cluster)
    primary.pause()
    assert "Node b " in obey(cluster, replica.wait_problem("not keeping up"), "status").out


# etcd.


def test_nothing_is_advised_while_only_etcd_is_away(cluster):
    etcd = Etcd(cluster)
    nodes = etcd_pair(cluster, etcd)
    etcd.kill()
    for node in nodes:
        node.wait_problem("etcd")
    nodes[0].wait_for(lambda status: status["election"]["lease_seconds"] == 0, "to lose its lease")
    said = all_that_is_said(*nodes) + nodes[1].cli("promote", code=1).err
    assert "--force" not in said and "forget" not in said and "All is well" not in said


@pytest.mark.parametrize("source", ["pause", "status", "obstacle", "dashboard"])
def test_paused_failover(cluster, source):
    primary, standby = etcd_pair(cluster, Etcd(cluster))
    said = {"pause": primary.cli("failover", "pause").out}
    said["obstacle"] = standby.wait_for(lambda status: status["election"]["paused"],
                                        "to see that")["election"]["obstacle"]
    said.update(status=standby.cli("status").out, dashboard=wait_notice(standby, "paused"))
    obey(cluster, said[source], "resume")
    standby.wait_for(lambda status: status["election"]["may_lead"], "to be able to lead")


@pytest.mark.parametrize("gone, way", [(1, "forget"), (0, FORCE)])
def test_etcd_lost_its_record_and_a_member_is_gone(cluster, gone, way):
    etcd = Etcd(cluster)
    nodes = etcd_pair(cluster, etcd)
    etcd.kill()
    nodes[gone].kill()
    shutil.rmtree(etcd.members[0].folder)
    etcd.start()
    left = nodes[1 - gone]
    obey(cluster, left.wait_problem("no current record", way), way)
    left.wait_for(lambda status: status["writable"] and status["election"]["lease_seconds"] > 0, "to lead")


def test_a_standby_that_was_out_of_touch_while_its_primary_was_lost(cluster):
    primary, standby = etcd_pair(cluster, Etcd(cluster))
    standby.kill()
    primary.kill()
    obey(cluster, standby.start().wait_problem("out of touch", FORCE), FORCE)
    standby.wait_writable()


def test_etcd_out_of_space(cluster):
    etcd = Etcd(cluster, tls=True, flags=["--quota-backend-bytes", 1 << 20])
    primary = cluster.primary(*etcd.options(), "--min-in-sync", 0)
    wait_until(lambda: "space exceeded" in etcd.control("put", "/junk", "x" * 100_000, code=None).err,
               "etcd to fill up")
    problem = primary.wait_problem("out of space")
    deleted = etcd.control("del", "/junk", "--write-out", "json").json()
    etcd.control("compact", "--physical", deleted["header"]["revision"])
    etcd.control("defrag")
    obey(cluster, problem, "etcdctl")
    primary.wait_for(lambda status: status["election"]["may_lead"], "to be able to lead")


def test_etcd_denies_the_user(cluster):
    etcd = Etcd(cluster, flags=["--bcrypt-cost", 4])
    etcd.require_login("app", "secret")
    (password := cluster.folder / "password").write_text("secret")
    primary = cluster.primary(*etcd.options(), "--min-in-sync", 0, "--etcd-user", "app",
                              "--etcd-password-file", password)
    etcd.permit("app", "read")
    obey(cluster, primary.wait_problem("denies"), "etcdctl", {"ETCDCTL_PASSWORD": "root"})
    primary.wait_for(lambda status: status["election"]["may_lead"], "to be able to lead")


# Files.


def lose_the_file(node):
    node.delete_database()


def replace_the_file(node):
    other = node.db.with_name("other.db")
    execute(other, BANK)
    node.delete_database()
    other.rename(node.db)


def lose_the_control_file(node):
    (node.data_dir / "control").unlink()


def damage_the_control_file(node):
    control = node.data_dir / "control"
    for offset in (24, control.stat().st_size // 2 + 24):
        flip_byte(control, offset)


@pytest.mark.parametrize("mishap, way, keeps_rows", [
    (lose_the_file, "restore", True), (replace_the_file, "restore", True), (replace_the_file, "adopt", False),
    (lose_the_control_file, "adopt", True), (damage_the_control_file, "adopt", True)])
def test_a_start_that_is_refused(cluster, mishap, way, keeps_rows):
    primary = odd_primary(cluster)
    bank.transfer(primary.db, "precious")
    primary.catch_up()
    primary.stop()
    mishap(primary)
    obey(cluster, primary.refusal(), f"redoubt {way}")
    primary.start().wait_healthy()
    assert bank.tokens(primary.db) == ({"precious"} if keeps_rows else set())


@pytest.mark.parametrize("way", ["adopt", "release"])
def test_a_node_that_was_copied(cluster, way):
    primary = odd_primary(cluster)
    standby = cluster.standby(primary)
    for node in (primary, standby):
        node.stop()
    node = primary if way == "adopt" else standby
    moved = shutil.copytree(node.db.parent, cluster.folder / "new home")
    node.options = ["--data-dir", moved / node.data_dir.name]
    node.db = moved / node.db.name
    obey(cluster, node.refusal(), way)
    if way == "adopt":
        standby.start()
    else:
        shutil.rmtree(node.data_dir)
    node.start().wait_writable()


@pytest.mark.parametrize("mishap", ["control file lost", "file moved", "page size changed"])
def test_a_restore_in_place_that_cannot_be_done(cluster, mishap):
    primary = odd_primary(cluster)
    bank.transfer(primary.db, "precious")
    primary.catch_up()
    target = ["--to-lsa", primary.commits()[-1]["lsa"]]
    restored = cluster.restore(primary)
    primary.stop()
    if mishap == "page size changed":
        execute(primary.db, "PRAGMA journal_mode = DELETE; PRAGMA page_size = 8192; VACUUM")
        cluster.redoubt("adopt", primary.db, "--data-dir", primary.data_dir)
        primary.start().wait_writable()
        primary.stop()
    primary.delete_database()
    if mishap == "control file lost":
        lose_the_control_file(primary)
    elif mishap == "file moved":
        primary.db = primary.db.with_name("elsewhere.db")
    said = cluster.redoubt("restore", "--in-place", primary.db, "--data-dir", primary.data_dir, *target,
                           code=1).err
    restored.rename(primary.db)
    obey(cluster, said, "adopt")
    primary.start().wait_healthy()
    assert bank.tokens(primary.db) == {"precious"}


def test_a_standbys_file_that_is_put_in_a_primarys_place(cluster):
    primary = odd_primary(cluster)
    standby = cluster.standby(primary)
    for node in (standby, primary):
        node.stop()
    primary.delete_database()
    shutil.copyfile(standby.db, primary.db)
    adopt = ["adopt", primary.db, "--data-dir", primary.data_dir]
    obey(cluster, cluster.redoubt(*adopt, code=1).err, "release")
    cluster.redoubt(*adopt)


def test_a_malformed_file_that_was_adopted(cluster):
    primary = odd_primary(cluster)
    primary.stop()
    execute(primary.db, "PRAGMA writable_schema = ON;"
            "UPDATE sqlite_schema SET rootpage = 9999 WHERE name = 'transfer'")
    obey(cluster, cluster.redoubt("adopt", primary.db, "--data-dir", primary.data_dir).err, "restore")
    primary.start().wait_healthy()
    assert query(primary.db, "PRAGMA integrity_check") == [("ok", )]


def test_a_wal_that_may_be_another_files(cluster):
    primary = odd_primary(cluster)
    primary.stop()
    content = primary.db.read_bytes()
    application = cluster.session(primary)
    application.execute("INSERT INTO transfer(token) VALUES ('its own')")
    application.kill()
    primary.db.unlink()
    primary.db.write_bytes(content)
    adopt = ["adopt", primary.db, "--data-dir", primary.data_dir]
    obey(cluster, cluster.redoubt(*adopt, code=1).err, "sqlite3")
    cluster.redoubt(*adopt)
    assert bank.tokens(primary.start().db) == {"its own"}


def test_damage_that_a_verification_finds(cluster, pair):
    standby = pair[1]
    flip_byte(standby.snapshots()[0], 5000)
    assert "Node b " in obey(cluster, standby.cli("verify", code=1).err, "status").out


def test_a_damaged_log(cluster):
    primary = odd_primary(cluster)
    bank.transfer(primary.db, *bank.names("t", 20), memo_bytes=2000)
    primary.catch_up()
    primary.kill()
    active = primary.segments()[-1]
    flip_byte(active, len(active.read_bytes().rstrip(b"\0")) // 2)
    obey(cluster, primary.refusal(), "adopt")
    primary.start().wait_healthy()


def test_a_running_daemon_whose_file_is_missing_at_its_start(cluster):
    primary = group_node(cluster, "a", "xy")
    primary.http = cluster.address()
    standby = cluster.standby(primary.start(), "--database", "x", http=True)
    wait_members(2, standby)
    primary.stop()
    primary.delete_database()
    problem = primary.start(wait=False).wait_problem("is missing")
    assert commands(problem) == commands(wait_notice(standby, "is missing"))
    assert FORCE not in primary.cli("status").out + primary.log() + notices(primary) + notices(standby)
    assert FORCE not in standby.wait_problem() + standby.log()
    obey(cluster, primary.log(), "restore")
    primary.wait_all(lambda status: status["writable"], "to take writes")
    settle(cluster, primary, standby)


def test_a_copy_of_a_standbys_file(cluster, pair):
    standby = pair[1]
    standby.stop()
    node = cluster.node("c", db=cluster.folder / "c" / "my copy.db")
    shutil.copyfile(standby.db, node.db)
    obey(cluster, node.refusal(), "release")
    node.start().wait_writable()


def test_a_database_of_the_checksum_vfs(cluster):
    node = cluster.node("a", db=cluster.folder / "a" / "it's mine.db")
    execute(node.db, BANK)
    run(["sqlite3", node.db, ".filectrl reserve_bytes 8", "VACUUM"]).expect(0)
    obey(cluster, node.refusal(), "sqlite3")
    node.db = node.db.with_name(f"{node.db.name}.new")
    node.start().wait_writable()
    bank.transfer(node.db, "it has the tables")


def test_every_time_that_is_printed_names_the_same_moment_in_any_zone(cluster):
    primary = cluster.primary(schema=BANK, env={"TZ": "Asia/Tokyo"})
    bank.transfer(primary.db, "before")
    primary.catch_up()
    standby = cluster.standby(primary)
    status = primary.cli("status").out
    refusal = cluster.redoubt("restore", primary.data_dir, "no.db", "--to-time", "1d ago", code=1).err
    said = "\n".join([status, primary.log(), standby.log(), cluster.redoubt("log", primary.data_dir).out,
                      refusal])
    times = re.findall(r"\S*\d\d:\d\d:\d\d[^\s,;)]*", said)
    assert times and all(time.endswith("Z") for time in times), times
    first, last = re.search(r"restorable from (\S+) to (\S+)", status).groups()
    logged = standby.log().splitlines()[-1].split()[0]
    for number, time in enumerate([first, last, logged]):
        cluster.redoubt("restore", primary.data_dir, f"{number}.db", "--to-time", time,
                        env={"TZ": "America/Denver"})
    for number in (1, 2):
        assert_same_pages(primary.db, cluster.folder / f"{number}.db")
