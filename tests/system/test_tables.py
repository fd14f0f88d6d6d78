"""Table replicas and their filters."""

import subprocess

import pytest

from harness import BANK, bank, dump, execute, query, scalar, wait_until
from harness.roles import settle
from harness.rows import INFO, assert_same_rows, audit_files, changes, replay_audit
from harness.settings import TSAN

SHOP = """
CREATE TABLE orders(id INTEGER PRIMARY KEY, item); CREATE TABLE "Order Items"(x); CREATE TABLE secrets(s);
CREATE TABLE log_a(x); CREATE TABLE log_b(x); CREATE INDEX by_item ON orders(item);
CREATE VIEW open AS SELECT * FROM orders; CREATE VIEW mixed AS SELECT * FROM orders, secrets;
CREATE TRIGGER noting AFTER INSERT ON orders BEGIN INSERT INTO log_a VALUES (new.id); END;
INSERT INTO orders VALUES (1, 'tea'); INSERT INTO secrets VALUES ('hunter2');
"""


def names(node, kind="table"):
    node.catch_up()
    return {name
            for name, in query(node.db, "SELECT name FROM sqlite_schema WHERE type = ?", (kind, ))} - {INFO}


def assert_never_saw(replica, secret):
    files = [path for path in replica.db.parent.rglob("*") if path.is_file()]
    assert subprocess.run(["grep", "-l", secret, *files]).returncode == 1


@pytest.fixture
def shop(cluster):
    return cluster.primary(schema=SHOP)


@pytest.mark.parametrize("options, tables", [
    (["--include", "ORDERS, [order items]"], {"orders", "Order Items"}),
    (["--include", 'main."Orders"', "--include", "log_*", "--exclude", "log_B"], {"orders", "log_a"}),
    (["--exclude", "secrets,log*,'order items'"], {"orders"}),
])
def test_filter_chooses_tables_with_their_indexes_and_views(cluster, shop, options, tables):
    replica = cluster.standby(shop, "--tables", *options, "--audit-dir", cluster.folder / "b" / "audit")
    execute(shop.db, "INSERT INTO orders VALUES (2, 'jam'); INSERT INTO secrets VALUES ('hunter2')")
    assert names(replica) == tables
    assert [names(replica, kind) for kind in ("index", "view", "trigger")] == [{"by_item"}, {"open"}, set()]
    assert dump(replica.db, tables) == dump(shop.db, tables) == dump(
        replay_audit(cluster, cluster.folder / "b" / "audit"))
    assert_never_saw(replica, "hunter2")


@pytest.mark.parametrize("content", [
    b"secrets\nlog_*\n",
    b"\xef\xbb\xbfSecrets\r\n\r\n  LOG_*  \r\n",
    b"# private\nsecrets # all of it\n\n\tlog_*",
    "secrets\r\nlog_*\r\n".encode("utf-16"),
])
def test_filter_file_as_editors_save_it(cluster, shop, content):
    (cluster.folder / "exclude.txt").write_bytes(content)
    assert names(cluster.standby(shop, "--tables", "--exclude-file",
                                 cluster.folder / "exclude.txt")) == {"orders", "Order Items"}


@pytest.mark.parametrize("option", ["--include", "--exclude"])
def test_typo_is_refused_with_the_nearest_name(cluster, shop, option):
    replica = cluster.node("b", "--follow", shop.address, "--tables", option, "secrtes")
    assert "did you mean secrets" in replica.refusal()
    assert not replica.db.exists()
    assert "did you mean secrets" in shop.cli("changes", option, "secrtes", code=2).err


def test_filter_needs_tables_and_a_replica_stays_one(cluster, shop):
    assert "--tables" in cluster.node("x", "--follow", shop.address, "--exclude", "secrets").refusal(code=2)
    replica = cluster.standby(shop, "--tables", "--exclude", "secrets")
    replica.stop()
    replica.options = ["--follow", shop.address]
    assert "table replica" in replica.refusal()


def test_renames(cluster, shop):
    replica = cluster.standby(shop, "--tables", "--exclude", "secrets,hidden*")
    only = cluster.standby(shop, "--tables", "--include", "kept*", name="c")
    execute(shop.db, "DROP VIEW mixed; INSERT INTO log_b VALUES (1); ALTER TABLE secrets RENAME TO harmless;"
            "ALTER TABLE log_b RENAME TO kept_b; ALTER TABLE \"Order Items\" RENAME TO hidden_items")
    after_rename = changes(shop)[-1]["lsa"]
    replica.catch_up()
    replica.restart()
    execute(
        shop.db, "INSERT INTO harmless VALUES ('hunter2'); INSERT INTO hidden_items VALUES ('hunter2');"
        "BEGIN; DROP TABLE harmless; CREATE TABLE harmless(s, t);"
        "INSERT INTO harmless VALUES ('hunter2', 1); COMMIT;"
        "INSERT INTO kept_b VALUES (2)")
    assert names(replica) == {"orders", "log_a", "kept_b"}
    replica.cli("reload", "*")
    assert_never_saw(replica, "hunter2")
    assert names(only) == {"kept_b"} and query(only.db, "SELECT * FROM kept_b") == [(1,), (2,)]
    assert "hunter2" not in str(changes(shop, "--exclude", "secrets,hidden*", "--from", after_rename))


def test_shadow_tables_follow_their_virtual_table(cluster):
    primary = cluster.primary(
        schema="CREATE VIRTUAL TABLE f USING fts5(b); CREATE VIRTUAL TABLE g USING fts5(b)")
    replica = cluster.standby(primary, "--tables", "--exclude", "g")
    execute(primary.db, "INSERT INTO f VALUES ('a needle'); INSERT INTO g VALUES ('hunter2')")
    assert all(name.startswith("f") for name in names(replica))
    assert query(replica.db, "SELECT b FROM f('needle')") == [("a needle",)]
    assert_never_saw(replica, "hunter2")


def test_changed_filter_loads_new_tables_and_drops_none(cluster, shop):
    replica = cluster.standby(shop, "--tables", "--include", "orders")
    for step, (chosen, orders) in enumerate([("log_a", 1), ("orders,log_a", 3)]):
        replica.stop()
        execute(shop.db, f"INSERT INTO orders VALUES ({step + 2}, 'jam')")
        replica.options[-1] = chosen
        assert names(replica.start()) == {"orders", "log_a"}
        assert dump(replica.db, ["log_a"]) == dump(shop.db, ["log_a"])
        assert scalar(replica.db, "SELECT count(*) FROM orders") == orders


def test_counts_own_objects_and_local_locks(cluster, shop):
    replica = cluster.standby(shop, "--tables", "--include", "orders")
    user = cluster.session(replica)
    for sql in ("CREATE TABLE mine(x)", "CREATE INDEX my_index ON orders(item, id)", "BEGIN IMMEDIATE",
                "INSERT INTO mine VALUES (1)"):
        user.execute(sql)
    execute(
        shop.db, "INSERT INTO orders VALUES (2, 'a'), (3, 'b'); UPDATE orders SET item = 'c' WHERE id = 2;"
        "DELETE FROM orders WHERE id = 3; ALTER TABLE orders ADD COLUMN n; INSERT INTO secrets VALUES (1)")
    replica.wait_problem("locked")
    user.execute("COMMIT")
    replica.catch_up()
    counts = dict(inserts=2, updates=1, deletes=1, schema_changes=1, commits=4, failures=0)
    assert query(replica.db, f"SELECT {', '.join(counts)} FROM {INFO}") == [tuple(counts.values())]
    assert counts.items() <= replica.status()["table_apply"].items()
    assert "2 inserts" in replica.cli("status").out
    assert shop.follower("b")["role"] == "replica"
    replica.cli("reload", "orders")
    assert names(replica, "index") == {"by_item", "my_index"} and query(replica.db,
                                                                        "SELECT * FROM mine") == [(1, )]


@pytest.mark.parametrize(
    "meddling",
    ["DELETE FROM orders", "UPDATE orders SET item = 'mine'", "INSERT INTO orders VALUES (2, 'mine')"])
def test_unexpected_row_stops_the_apply_until_a_reload(cluster, shop, meddling):
    replica = cluster.standby(shop, "--tables")
    execute(replica.db, meddling)
    execute(
        shop.db,
        "BEGIN; INSERT INTO log_b VALUES (1); INSERT INTO orders VALUES (2, 'jam');"
        "UPDATE orders SET item = 'x'; COMMIT"
    )
    replica.wait_problem("orders", "id=", "redoubt reload orders")
    assert query(replica.db, "SELECT * FROM log_b") == [] and scalar(replica.db,
                                                                     f"SELECT failures FROM {INFO}") == 1
    assert "did you mean orders" in replica.cli("reload", "ordres", code=2).err
    replica.cli("reload", "ORDERS")
    replica.catch_up()
    assert_same_rows(shop.db, replica.db, triggers=False)


def test_users_table_is_never_dropped_for_the_sources(cluster, shop):
    replica = cluster.standby(shop, "--tables")
    execute(replica.db, "CREATE TABLE notes(x); INSERT INTO notes VALUES ('mine')")
    execute(shop.db, "CREATE TABLE notes(y)")
    replica.wait_problem("notes", "already exists")
    execute(replica.db, "ALTER TABLE notes RENAME TO my_notes")
    assert "notes" in names(replica) and query(replica.db, "SELECT * FROM my_notes") == [("mine",)]


def test_path_that_holds_another_database(cluster, shop):
    replica = cluster.node("b", "--follow", shop.address, "--tables")
    execute(replica.db, "CREATE TABLE orders(precious)")
    content = replica.db.read_bytes()
    assert "already holds data" in replica.refusal()
    assert replica.db.read_bytes() == content


def test_copy_is_consistent_under_a_writer_and_from_a_standby(cluster, pair):
    primary, standby = pair
    writer = cluster.bank_writer(primary, pause=0.002 if TSAN else 0)  # The daemons must be able to catch up.
    writer.advance(50)
    replica = cluster.standby(standby, "--tables", name="r")
    reader = cluster.bank_reader(replica)
    reader.advance(10)
    writer.stop()
    replica.catch_up()
    reader.stop()
    assert_same_rows(primary.db, replica.db)


def test_replica_dropped_at_the_cap_is_copied_again(cluster):
    primary = cluster.primary("--segment-size", "64KiB", "--max-log-size", "1MiB",
                              schema=BANK + "CREATE TABLE gone(x)")
    replica = cluster.standby(primary, "--tables")
    replica.stop()
    first = primary.segments()[-1]
    execute(primary.db, "DROP TABLE gone")
    wait_until(
        lambda: execute(primary.db, "UPDATE account SET filler = randomblob(200)") or not first.exists(),
        "the cap")
    replica.start().catch_up()
    assert_same_rows(primary.db, replica.db)


def test_rows_cross_a_switchover_and_a_failover(cluster):
    audits = [cluster.folder / f"audit-{name}" for name in "abr"]
    old = cluster.primary("--audit-dir", audits[0])
    new = cluster.standby(old, "--audit-dir", audits[1])
    execute(old.db, BANK)
    replica = cluster.standby(old, "--tables", "--audit-dir", audits[2], name="r")
    for node in (new, old):
        node.cli("promote")
        bank.transfer(node.db, f"on {node}")
    new.catch_up()
    new.stop()
    bank.transfer(old.db, "abandoned")
    execute(old.db, "CREATE TABLE abandoned(x); PRAGMA user_version = 3")
    replica.catch_up()
    old.catch_up()
    cursor = changes(old)[-1]["lsa"]
    old.kill()
    new.start().cli("promote", "--force")
    bank.transfer(new.db, "after")

    wait_until(lambda: "after" in bank.tokens(replica.db), "the replica to find the new primary")
    settle(cluster, new, old.start())
    for node in (new, replica):
        node.catch_up()
    assert_same_rows(new.db, replica.db)
    assert "abandoned epoch" in new.cli("changes", "--from", cursor, code=1).err
    for audit in audits:
        assert_same_rows(new.db, replay_audit(cluster, audit))
    assert [" rewind: " in audit_files(audit)[0].read_text() for audit in audits] == [True, False, True]


def test_exclusion_follows_the_table_not_its_passing_name(cluster):
    primary = cluster.primary(schema="CREATE TABLE secret(s, b); CREATE TABLE pub(x); CREATE TABLE orders(x)")
    replica = cluster.standby(primary, "--tables", "--exclude", "secret,nothing*")
    execute(primary.db, """
        INSERT INTO orders VALUES (1);
        ALTER TABLE secret RENAME TO tmp; CREATE TABLE secret(s, b); DROP TABLE tmp;
        CREATE TABLE tmp(x, y); INSERT INTO tmp SELECT x, 2 FROM orders; DROP TABLE orders;
        ALTER TABLE tmp RENAME TO orders; INSERT INTO secret VALUES ('hunter2', 1);
        BEGIN; DROP TABLE pub; ALTER TABLE secret RENAME TO pub; ALTER TABLE pub RENAME b TO c; COMMIT""")
    assert names(replica) == {"orders"} and query(replica.db, "SELECT * FROM orders") == [(1, 2)]
    assert_never_saw(replica, "hunter2")
    assert "leaves out pub" in replica.cli("reload", "pub", code=2).err
    notes = "\n".join(replica.events("tables"))
    assert "pub stays excluded" in notes and "nothing* matches no table" in notes

    # A later copy of all tables does not miss the one that it saw dropped.
    execute(primary.db, "DROP TABLE pub")
    replica.catch_up()
    primary.stop()
    execute(primary.db, "PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM; CREATE TABLE new(x)")
    primary.start()
    assert names(replica) == {"orders", "new"}


@pytest.mark.parametrize("text", ["", "# none\n", "secret* log*", "secret*;log*", "“secret*”"])
def test_exclusions_that_would_hide_nothing_are_refused(cluster, text):
    (cluster.folder / "exclude.txt").write_text(text)
    cluster.redoubt("serve", "r.db", "--follow", "db1", "--tables", "--exclude-file", "exclude.txt",
                    "--check", code=2)


def test_what_an_earlier_filter_left_behind(cluster, shop):
    replica = cluster.standby(shop, "--tables", "--include", "orders,secrets,log*")
    replica.options[-1] = "orders"
    replica.restart()
    replica.catch_up()
    execute(replica.db, "DROP TABLE log_a; CREATE TABLE log_a(mine); CREATE INDEX own ON orders(item)")
    execute(shop.db, "DROP VIEW mixed; CREATE VIEW mixed AS SELECT id FROM orders; DROP TABLE log_b;"
            "DROP INDEX by_item; ALTER TABLE orders DROP item")
    replica.catch_up()
    assert query(replica.db, "SELECT * FROM mixed") == [(1,)]
    replica.options[-1] = "orders,log*"
    replica.restart()
    replica.wait_problem("log_a", "already exists")
    execute(replica.db, "ALTER TABLE log_a RENAME TO mine")
    execute(shop.db, "CREATE TABLE log_b(again); INSERT INTO log_b VALUES (1)")
    replica.catch_up()
    assert query(replica.db, "SELECT again FROM log_b") == [(1,)]


def test_replica_returns_to_the_node_that_it_was_told_to_follow(cluster, pair):
    primary, standby = pair
    replica = cluster.standby(standby, "--tables", name="r")
    standby.stop()
    bank.transfer(primary.db, "meanwhile")
    replica.catch_up()
    standby.start()
    replica.wait_for(lambda status: status["connected"] and status["upstream"] == standby.address,
                     "to return")
    wait_until(lambda: not primary.follower("r"), "the primary to keep no log for it")
