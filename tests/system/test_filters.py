"""Filters fail closed: what may hold an excluded table's or column's values is withheld, and reported."""

from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from harness import dump, execute, query, rounds, wait_until
from harness.leaks import SECRET, audit_dir, audited_replica, files_showing, layout, listed, shows
from harness.rows import changes, replay_audit

CARD_COLUMNS = "(id INTEGER PRIMARY KEY, pan, holder, expiry, created_at, updated_at)"
SHOP = f"""
CREATE TABLE cards{CARD_COLUMNS}; INSERT INTO cards(pan, holder, expiry) VALUES ('{SECRET}', 'Ann', 2031);
CREATE TABLE gift_cards(id INTEGER PRIMARY KEY, code, balance); INSERT INTO gift_cards VALUES (1, 'xmas', 20);
CREATE TABLE orders(id INTEGER PRIMARY KEY, item); INSERT INTO orders VALUES (1, 'tea');
CREATE TABLE customers(id INTEGER PRIMARY KEY, name, password_hash, email);
INSERT INTO customers VALUES (1, 'Ann', 'unset', 'ann@example.org');
"""
INNOCENT = {"gift_cards", "orders", "customers"}
NO_CARDS = ("--exclude", "cards")
NO_HASH = ("--exclude", "cards,customers.password_hash")
PUBLIC_COLUMNS = ["id", "name", "email"]
SET_HASH = f"UPDATE customers SET password_hash = '{SECRET}';"
SHORT_WINDOW = ("--segment-size", "64KiB", "--retain", "1s")
OUTAGES = ["none", "source", "replica"]


def rebuild(table, draft, columns, selected="*"):
    return (f"CREATE TABLE {draft}{columns}; INSERT INTO {draft} SELECT {selected} FROM {table};"
            f"DROP TABLE {table}; ALTER TABLE {draft} RENAME TO {table};")


def rebuild_customers(hash_column, draft="new__customers"):
    return rebuild("customers", draft, f"(id INTEGER PRIMARY KEY, name TEXT, {hash_column}, email)")


def atomically(script):
    return f"BEGIN; {script} COMMIT;"


@pytest.fixture
def shop(cluster):
    return cluster.primary(schema=SHOP)


@contextmanager
def outage(which, source, replica):
    node = {"source": source, "replica": replica}.get(which)
    if node:
        node.catch_up()
        node.stop()
    yield
    if node:
        node.start()
    replica.catch_up()


def outlive_the_log(source):
    """Writes until it keeps none of the commits so far."""
    source.catch_up()
    last = source.segments()[-1]

    def gone():
        execute(source.db, "UPDATE orders SET item = randomblob(20000)")
        return not last.exists()

    wait_until(gone, "the log to go")


def assert_holds(source, replica, tables):
    """It has just these tables, with the source's values in the columns that it has, and no secret."""
    replica.catch_up()
    assert files_showing(replica) == []
    found = layout(replica.db)
    assert set(found) == tables
    for table, columns in found.items():
        rows = f'SELECT {", ".join(columns)} FROM "{table}" ORDER BY 1'
        assert query(replica.db, rows) == query(source.db, rows), table


def assert_audit_matches(cluster, replica):
    replayed, tables = replay_audit(cluster, audit_dir(replica)), layout(replica.db)
    assert layout(replayed) == tables and dump(replayed, tables) == dump(replica.db, tables)


def wait_withheld(replica, *names):
    replica.wait_for(lambda status: status["healthy"] and listed(status) == set(names),
                     f"to be healthy, withholding {names}")


def clean_changes(source, *options):
    result = source.cli("changes", *options)
    assert not shows((result.out + result.err).encode())
    return result


def inserted(stream, table):
    return [change["new"] for change in stream if change["op"] == "insert" and change["table"] == table]


# Tables.

@dataclass
class Move:
    """A script that puts the cards' secret into a column of a table."""

    script: str
    table: str
    column: str = "pan"
    withheld: bool = True  # Else the table is simply excluded.

    def write_more(self):
        return (f"INSERT INTO {self.table}({self.column}) VALUES ('{SECRET}');"
                "INSERT INTO orders(item) VALUES (2)")


ARCHIVE = "CREATE TABLE archive AS SELECT pan, holder FROM cards;"
RENAME = "ALTER TABLE cards RENAME TO wallets;"
SEARCH = ("CREATE VIRTUAL TABLE lookup USING fts5(pan, content=cards);"
          "INSERT INTO lookup(lookup) VALUES ('rebuild');")
TRAIL = ("CREATE TABLE trail(line);"
         "CREATE TRIGGER noting AFTER UPDATE ON cards BEGIN INSERT INTO trail VALUES (old.pan); END;")
TOUCH_CARDS = "UPDATE cards SET expiry = expiry + 1;"
MOVES = {
    "rebuilt": Move(rebuild("cards", "new__cards", CARD_COLUMNS), "cards", withheld=False),
    "renamed, then rebuilt": Move(RENAME + rebuild("wallets", "scratch", CARD_COLUMNS), "wallets",
                                  withheld=False),
    "renamed and rebuilt at once": Move(atomically(RENAME + rebuild("wallets", "new_wallets", CARD_COLUMNS)),
                                        "wallets"),
    "renamed, dropped and made again": Move(
        f"{RENAME} CREATE TEMP TABLE parked AS SELECT * FROM wallets; DROP TABLE wallets;"
        f"CREATE TABLE wallets{CARD_COLUMNS}; INSERT INTO wallets SELECT * FROM parked;", "wallets",
        withheld=False),
    "most columns": Move(ARCHIVE, "archive"),
    "name within": Move("CREATE TABLE Old_CARDS_2 AS SELECT pan AS line FROM cards;", "Old_CARDS_2", "line"),
    "full-text content": Move(SEARCH, "lookup"),
    "filled by a trigger": Move(atomically(TRAIL) + TOUCH_CARDS, "trail", "line"),
    "appears as it vanishes": Move(
        atomically("CREATE TABLE vault AS SELECT pan AS line FROM cards; DROP TABLE cards;"),
        "vault", "line"),
    "renamed with its columns, as another takes its name": Move(
        atomically("CREATE TABLE purse(id INTEGER PRIMARY KEY, number, owner, until);"
                   "INSERT INTO purse SELECT id, pan, holder, expiry FROM cards;"
                   f"DROP TABLE cards; CREATE TABLE cards{CARD_COLUMNS};"), "purse", "number"),
    "withheld, then renamed": Move(ARCHIVE + "ALTER TABLE archive RENAME TO misc;", "misc"),
}


@pytest.mark.parametrize("down", OUTAGES)
@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_excluded_rows_arrive_under_no_other_name(cluster, shop, move, down):
    replica = audited_replica(cluster, shop, *NO_CARDS)
    with outage(down, shop, replica):
        execute(shop.db, move.script)
    assert_holds(shop, replica, INNOCENT)
    if move.withheld:
        wait_withheld(replica, move.table)
        wait_until(lambda: move.table in str(replica.events("tables")), "an event")

    replica.restart()
    execute(shop.db, move.write_more())
    assert_holds(shop, replica, INNOCENT)
    assert_audit_matches(cluster, replica)
    stream = clean_changes(shop, *NO_CARDS)
    assert inserted(stream.json_lines(), "orders") == [{"id": 2, "item": 2}]
    if move.withheld:
        wait_withheld(replica, move.table)
        assert move.table in stream.err


def test_table_that_a_later_trigger_fills_gets_no_more_rows(cluster, shop):
    replica = audited_replica(cluster, shop, *NO_CARDS)
    execute(shop.db, TRAIL + TOUCH_CARDS)
    replica.catch_up()
    assert files_showing(replica) == []
    wait_withheld(replica, "trail")
    assert "trail" in clean_changes(shop, *NO_CARDS).err


@pytest.mark.parametrize("down", OUTAGES)
def test_innocent_tables_are_not_withheld(cluster, shop, down):
    replica = audited_replica(cluster, shop, *NO_CARDS)
    with outage(down, shop, replica):
        execute(shop.db, "CREATE TABLE visits(id INTEGER PRIMARY KEY, page, created_at, updated_at);"
                "CREATE TABLE leases(holder, flat, rent); INSERT INTO leases VALUES ('Bo', 4, 900);"
                "INSERT INTO visits(page) VALUES ('/');"
                + rebuild("gift_cards", "new__gift_cards", "(id INTEGER PRIMARY KEY, code TEXT, balance)")
                + "INSERT INTO gift_cards VALUES (2, 'easter', 5)")
    assert_holds(shop, replica, INNOCENT | {"visits", "leases"})
    assert_audit_matches(cluster, replica)
    wait_withheld(replica)
    assert {"id": 2, "code": "easter", "balance": 5} in inserted(changes(shop, *NO_CARDS), "gift_cards")


@pytest.mark.parametrize("options, arrives", [
    (["--allow", "cards_faq"], True),
    (["--include", "orders,cards_faq"], True),
    (["--include", "orders,cards_f*"], False),
    (["--allow", "cards_faq,cards"], True),
])
def test_withheld_table_is_let_through_by_its_exact_name(cluster, shop, options, arrives):
    replica = audited_replica(cluster, shop, *NO_CARDS)
    execute(shop.db, "CREATE TABLE cards_faq(question); INSERT INTO cards_faq VALUES ('why?');" + ARCHIVE)
    wait_withheld(replica, "cards_faq", "archive")
    replica.options += options
    replica.restart()
    execute(shop.db, "INSERT INTO cards_faq VALUES ('how?');" + TOUCH_CARDS)
    assert_holds(shop, replica, INNOCENT | ({"cards_faq"} if arrives else set()))
    assert ("cards_faq" in listed(replica.status())) != arrives
    stream = clean_changes(shop, *NO_CARDS, *options).json_lines()
    assert inserted(stream, "cards_faq") == [{"question": "why?"}, {"question": "how?"}] * arrives


def test_first_start_withholds_only_on_strong_signs(cluster):
    source = cluster.primary(schema=SHOP + SEARCH + TRAIL + TOUCH_CARDS + """
        CREATE TABLE cards_2019 AS SELECT pan, holder FROM cards;
        CREATE TABLE archive AS SELECT pan, holder, expiry FROM cards;
        CREATE TABLE permits(holder, expiry); INSERT INTO permits VALUES ('Bo', 2030)""")
    replica = audited_replica(cluster, source, *NO_CARDS)
    assert_holds(source, replica, INNOCENT | {"permits"})
    wait_withheld(replica, "lookup", "trail", "cards_2019", "archive")


@pytest.mark.parametrize("script, options", [
    (rebuild("cards", "new__cards", CARD_COLUMNS), NO_CARDS),
    (RENAME + rebuild("wallets", "scratch", CARD_COLUMNS), ("--exclude", "card*")),
    (rebuild_customers("digest", "_alembic_tmp_customers") + f"UPDATE customers SET digest = '{SECRET}';",
     NO_HASH),
], ids=["table", "renamed table", "renamed column"])
def test_changes_resume_anywhere_in_a_migration(shop, script, options):
    execute(shop.db, SET_HASH * (options == NO_HASH) + script + "INSERT INTO orders VALUES (2, 'jam')")
    shop.catch_up()
    commits = [change["lsa"] for change in changes(shop) if change["op"] == "commit"]
    assert len(commits) >= 5
    for lsa in commits[:-1]:
        stream = clean_changes(shop, *options, "--from", lsa).json_lines()
        assert inserted(stream, "orders") == [{"id": 2, "item": "jam"}]


def test_rename_is_known_after_it_has_left_the_log(cluster):
    source = cluster.primary(*SHORT_WINDOW, schema=SHOP)
    options = ("--exclude", "card*")
    early = audited_replica(cluster, source, *options, name="early")
    execute(source.db, RENAME + "ALTER TABLE wallets RENAME pan TO number")
    outlive_the_log(source)
    source.options = []  # Or the commits below might leave the window before they are read.
    source.restart()
    seeded_since = cluster.standby(source)
    early.restart()
    late = [audited_replica(cluster, node, *options, name=f"of-{node}") for node in (source, seeded_since)]
    execute(source.db, f"INSERT INTO wallets(number) VALUES ('{SECRET}');"
            "INSERT INTO orders VALUES (2, 'jam')")
    early.cli("reload", "*")
    for replica in (early, *late):
        assert_holds(source, replica, INNOCENT)
    for node in (source, seeded_since):
        assert inserted(clean_changes(node, *options).json_lines(), "orders") == [{"id": 2, "item": "jam"}]


def test_replica_that_missed_the_log_of_a_migration_is_copied_without_the_table(cluster):
    source = cluster.primary(*SHORT_WINDOW, schema=SHOP)
    replica = audited_replica(cluster, source, "--exclude", "card*")
    with outage("replica", source, replica):
        source.cli("forget", replica.name)
        execute(source.db, MOVES["appears as it vanishes"].script)
        outlive_the_log(source)
    assert_holds(source, replica, INNOCENT)
    wait_withheld(replica, "vault")


def test_exclusion_wins_over_a_name_like_a_shadow_tables(cluster):
    # The application has a module that the daemon lacks, so only names tell which tables are its shadows.
    source = cluster.primary(schema=f"""
        CREATE TABLE docs_chunks(vectors); CREATE TABLE docs_passwords(word);
        INSERT INTO docs_chunks VALUES (x'01'); INSERT INTO docs_passwords VALUES ('{SECRET}');
        PRAGMA writable_schema = ON;
        INSERT INTO sqlite_schema
        VALUES ('table', 'docs', 'docs', 0, 'CREATE VIRTUAL TABLE docs USING vec0(embedding float[4])')""")
    options = ("--exclude", "*password*")
    replica = audited_replica(cluster, source, *options)
    execute(source.db, f"INSERT INTO docs_passwords VALUES ('{SECRET}');"
            "INSERT INTO docs_chunks VALUES (x'02')")
    replica.catch_up()
    assert files_showing(replica) == []
    assert dump(replica.db, ["docs_chunks"]) == dump(source.db, ["docs_chunks"])
    assert len(inserted(clean_changes(source, *options).json_lines(), "docs_chunks")) == 1


def test_table_excluded_later_is_a_problem_until_it_is_dropped(cluster, shop):
    replica = cluster.standby(shop, "--tables")
    replica.options += NO_CARDS
    for item in ("jam", "oil"):
        replica.restart()
        replica.wait_problem("cards")
        execute(shop.db, f"INSERT INTO orders(item) VALUES ('{item}')")
        wait_until(lambda: dump(replica.db, ["orders"]) == dump(shop.db, ["orders"]), "the rest to go on")
    execute(replica.db, "DROP TABLE cards")
    replica.wait_healthy()


def test_table_no_longer_included_is_listed_until_it_is_dropped(cluster, shop):
    replica = cluster.standby(shop, "--tables", "--include", "orders,customers")
    replica.options[-1] = "orders"
    replica.restart()
    replica.wait_for(lambda status: status["healthy"] and listed(status, "left_behind") == {"customers"},
                     "to list it")
    execute(replica.db, "DROP TABLE customers")
    replica.wait_for(lambda status: not listed(status, "left_behind"), "to list it no more")


@pytest.mark.parametrize("options, named", [
    (["--include", "ordres"], "orders"),
    (["--exclude", "customers.pasword_hash"], "pasword_hash"),
    (["--exclude", "customers.id"], "key"),
    (["--exclude", "prices.region"], "key"),
])
def test_refused_filter_leaves_no_trace(cluster, options, named):
    source = cluster.primary(schema=SHOP + "CREATE TABLE prices(item, region, PRIMARY KEY(item, region))")
    replica = cluster.node("r", "--follow", source.address, "--tables", *options)
    assert named in replica.refusal()
    assert not replica.db.exists()
    assert named in source.cli("changes", "--consumer", "c", *options, code=2).err
    wait_until(lambda: not source.status()["followers"], "the source to list no follower")
    source.restart()
    assert source.status()["followers"] == []


@pytest.mark.parametrize("removal", [
    "DELETE FROM cards WHERE id < 3", "UPDATE cards SET pan = NULL", "DROP TABLE cards",
    "ALTER TABLE cards DROP pan"])
def test_replicas_file_keeps_no_deleted_value(cluster, shop, removal):
    execute(shop.db, f"INSERT INTO cards(pan) VALUES (replace(hex(zeroblob(2000)), '00', '{SECRET}')), (0)")
    replica = cluster.standby(shop, "--tables")
    assert files_showing(replica)
    execute(shop.db, removal)
    replica.catch_up()
    replica.stop()
    execute(replica.db, "PRAGMA wal_checkpoint(TRUNCATE)")
    assert files_showing(replica) == []


# Columns.

COLUMN_MOVES = {
    "rebuilt": (rebuild_customers("password_hash TEXT"), "password_hash", False),
    "renamed": ("ALTER TABLE customers RENAME password_hash TO digest;", "digest", False),
    "renamed by a rebuild": (rebuild_customers("digest"), "digest", True),
    "renamed by a rebuild at once": (atomically(rebuild_customers("digest")), "digest", True),
    "renamed by a rebuild that moves the table aside": (
        "ALTER TABLE customers RENAME TO customers__old;"
        "CREATE TABLE customers(id INTEGER PRIMARY KEY, name, digest, email);"
        "INSERT INTO customers SELECT * FROM customers__old; DROP TABLE customers__old;", "digest", True),
    "appears as it vanishes": (
        atomically("ALTER TABLE customers ADD digest; UPDATE customers SET digest = password_hash;"
                   "ALTER TABLE customers DROP password_hash;"), "digest", True),
    "renamed by a rebuild to what looks like a key": (rebuild_customers("login_id"), "login_id", True),
    "renamed and rebuilt, as another takes its name": (
        atomically(rebuild("customers", "new__customers",
                           "(id INTEGER PRIMARY KEY, name, digest, email, password_hash)", "*, ''")),
        "digest", True),
    "the same in steps": (
        rebuild("customers", "new__customers", "(id INTEGER PRIMARY KEY, name, digest, email, password_hash)",
                "*, ''"), "digest", True),
    "name within": ("ALTER TABLE customers ADD old_password_hash;"
                    "UPDATE customers SET old_password_hash = password_hash;", "old_password_hash", True),
}


@pytest.fixture
def accounts(cluster):
    return cluster.primary(schema=SHOP + SET_HASH)


@pytest.mark.parametrize("down", OUTAGES[:rounds(2, 3)])
@pytest.mark.parametrize("script, column, withheld", COLUMN_MOVES.values(), ids=COLUMN_MOVES)
def test_excluded_column_arrives_under_no_other_name(cluster, accounts, script, column, withheld, down):
    replica = audited_replica(cluster, accounts, *NO_HASH)
    with outage(down, accounts, replica):
        execute(accounts.db, script)
    replica.restart()
    execute(accounts.db, f"INSERT INTO customers(name, {column}) VALUES ('Bo', '{SECRET}')")
    assert_holds(accounts, replica, INNOCENT)
    assert layout(replica.db)["customers"] == PUBLIC_COLUMNS
    assert_audit_matches(cluster, replica)
    stream = clean_changes(accounts, *NO_HASH)
    assert inserted(stream.json_lines(), "customers")[-1] == {"id": 2, "name": "Bo", "email": None}
    if withheld:
        wait_withheld(replica, f"customers.{column}")
        assert f"customers.{column}" in stream.err


@pytest.mark.parametrize("down", OUTAGES)
def test_column_stays_excluded_when_its_table_is_renamed(cluster, accounts, down):
    replica = audited_replica(cluster, accounts, *NO_HASH)
    with outage(down, accounts, replica):
        execute(accounts.db, "ALTER TABLE customers RENAME TO clients")
    execute(accounts.db, "ALTER TABLE clients ADD phone;"
            f"INSERT INTO clients VALUES (2, 'Bo', '{SECRET}', 0, 1)")
    assert_holds(accounts, replica, INNOCENT - {"customers"} | {"clients"})
    assert layout(replica.db)["clients"] == [*PUBLIC_COLUMNS, "phone"]
    assert inserted(clean_changes(accounts, *NO_HASH).json_lines(), "clients")[-1] == {
        "id": 2, "name": "Bo", "email": 0, "phone": 1}


def test_column_that_takes_a_dropped_neighbours_name_is_told_by_its_values(cluster, accounts):
    replica = audited_replica(cluster, accounts, *NO_HASH)
    execute(accounts.db, atomically("ALTER TABLE customers DROP name;"
                                    "ALTER TABLE customers RENAME password_hash TO name;"))
    assert_holds(accounts, replica, INNOCENT)
    wait_withheld(replica, "customers.name")
    clean_changes(accounts, *NO_HASH)
    assert_holds(accounts, audited_replica(cluster, accounts, *NO_HASH, name="later"), INNOCENT)


@pytest.mark.parametrize("columns, whole", [("name, password_hash, email, tier", False),
                                            ("label, digest, address, tier", True)])
def test_table_with_an_excluded_column_is_renamed_and_rebuilt_at_once(cluster, accounts, columns, whole):
    replica = audited_replica(cluster, accounts, *NO_HASH)
    execute(accounts.db, atomically(f"CREATE TABLE clients(id INTEGER PRIMARY KEY, {columns});"
                                    "INSERT INTO clients SELECT *, 1 FROM customers; DROP TABLE customers;"))
    others = INNOCENT - {"customers"}
    assert_holds(accounts, replica, others if whole else others | {"clients"})
    replica.options += ["--allow", "clients"]
    replica.restart()
    assert_holds(accounts, replica, others | {"clients"})


@pytest.mark.parametrize("table, draft, first, options", [
    ("customers", "new_customers", "name, email, phone, password_hash", NO_HASH),
    ("cards", "new_cards", "number, owner, expiry, created_at, updated_at", NO_CARDS),
])
def test_drafts_name_from_before_the_replica_vouches_for_nothing(cluster, table, draft, first, options):
    source = cluster.primary(schema=SHOP.replace("name, password_hash, email", "name, email, phone"))
    columns = f"(id INTEGER PRIMARY KEY, {first})"
    execute(source.db, rebuild(table, draft, columns, "*, 1" if table == "customers" else "*")
            + SET_HASH * (table == "customers"))
    replica = audited_replica(cluster, source, *options)
    execute(source.db, rebuild(table, draft, columns))
    assert_holds(source, replica, INNOCENT)
    clean_changes(source, *options)


LATER_NAMES = {
    "table": (RENAME, "cards", "wallets"),
    "rebuilt table": (atomically(RENAME + rebuild("wallets", "new_wallets", CARD_COLUMNS)), "cards",
                      "wallets"),
    "column": ("ALTER TABLE customers RENAME password_hash TO digest;", "customers.password_hash",
               "customers.digest"),
    "table of a column": ("ALTER TABLE customers RENAME TO clients;", "customers.password_hash",
                          "clients.password_hash"),
}


@pytest.mark.parametrize("script, old, new", LATER_NAMES.values(), ids=LATER_NAMES)
def test_present_name_also_excludes_the_rows_from_before_it_was_given(cluster, script, old, new):
    is_column = "." in old
    source = cluster.primary(schema=SHOP.replace(SECRET, "none") + SET_HASH if is_column else SHOP)
    replica = audited_replica(cluster, source, "--exclude", old)
    replica.stop()
    secret = (f"INSERT INTO customers(password_hash) VALUES ('{SECRET}');" if is_column
              else f"INSERT INTO cards(pan) VALUES ('{SECRET}');")
    execute(source.db, secret + script + "INSERT INTO orders VALUES (2, 'jam')")
    assert inserted(clean_changes(source, "--exclude", new).json_lines(), "orders")
    replica.options[-1] = new
    replica.start().catch_up()
    assert files_showing(replica) == [] and replica.status()["healthy"]


def test_excluded_column_that_is_back_after_a_failover_stays_excluded(cluster, accounts):
    standby = cluster.standby(accounts)
    replica = audited_replica(cluster, accounts, "--exclude", "cards,customers.password*")
    execute(accounts.db, "ALTER TABLE customers RENAME password_hash TO digest")
    standby.catch_up()
    standby.stop()
    execute(accounts.db, "ALTER TABLE customers DROP digest")
    replica.catch_up()
    accounts.kill()
    standby.start().cli("promote", "--force")
    replica.wait_for(lambda status: status["epoch"] == 2 and status["healthy"], "to follow the new primary")
    assert_holds(standby, replica, INNOCENT)


def test_excluded_column_may_be_dropped(cluster, accounts):
    replica = audited_replica(cluster, accounts, *NO_HASH)
    execute(accounts.db, "ALTER TABLE customers DROP password_hash")
    replica.catch_up()
    replica.cli("reload", "orders")
    accounts.stop()
    execute(accounts.db, "PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM")
    accounts.start()
    for each in (replica, audited_replica(cluster, accounts, *NO_HASH, name="later")):
        assert_holds(accounts, each, INNOCENT)


def test_mistakes_in_a_consumers_filter_are_named(cluster, shop):
    (cluster.folder / "empty.txt").write_text("")
    assert "crad* matches no" in shop.cli("changes", "--exclude", "crad*").err
    for options, words in [(["--exclude", "password_hash"], "did you mean customers.password_hash"),
                           (["--include", "customers.name"], "no such table"),
                           ([*NO_CARDS, "--exclude", ""], "is empty"),
                           ([*NO_CARDS, "--exclude-file", cluster.folder / "empty.txt"], "is empty")]:
        assert words in shop.cli("changes", *options, code=2).err


def test_replica_resumes_with_more_excluded_than_a_message_holds(cluster):
    columns = ", ".join(f"c{n}" for n in range(1500))
    source = cluster.primary(schema="BEGIN;" + SHOP + "".join(
        f"CREATE TABLE log_{n}({columns});" for n in range(300)) + "COMMIT")
    replica = audited_replica(cluster, source, "--exclude", "cards,log_*")
    execute(source.db, ARCHIVE)
    replica.catch_up()
    replica.restart()
    execute(source.db, f"INSERT INTO archive(pan) VALUES ('{SECRET}')")
    assert_holds(source, replica, INNOCENT)


def test_withheld_column_is_let_through_by_allow(cluster, accounts):
    replica = audited_replica(cluster, accounts, *NO_HASH)
    execute(accounts.db, "ALTER TABLE customers ADD password_hash_age;"
            "UPDATE customers SET password_hash_age = 7")
    wait_withheld(replica, "customers.password_hash_age")
    allow = ("--allow", "customers.password_hash_age")
    replica.options += allow
    replica.restart()
    assert_holds(accounts, replica, INNOCENT)
    assert query(replica.db, "SELECT password_hash_age FROM customers") == [(7,)]
    wait_withheld(replica)
    assert '"password_hash_age":7' in clean_changes(accounts, *NO_HASH, *allow).out


@pytest.mark.parametrize("made", ["before", "after"])
def test_what_is_made_from_an_excluded_column_is_left_out(cluster, made):
    script = f"""
        DROP TABLE customers;
        CREATE TABLE customers(id INTEGER PRIMARY KEY, name, password_hash UNIQUE CHECK (password_hash <> ''),
            email, kept AS (password_hash || '!') STORED, twice AS (kept || '!') STORED,
            shown AS (trim("Password_Hash")), shout AS (upper(name)) STORED);
        CREATE INDEX by_name ON customers(name); CREATE INDEX by_both ON customers(name, password_hash);
        CREATE INDEX by_kept ON customers(kept);
        CREATE INDEX if_set ON customers(email) WHERE password_hash > '';
        CREATE VIEW names AS SELECT name FROM customers;
        CREATE VIEW hashes AS SELECT password_hash FROM customers;
        INSERT INTO customers VALUES (1, 'Ann', '{SECRET}', NULL);
        CREATE VIRTUAL TABLE lookup USING fts5(name, password_hash, content=customers);
        INSERT INTO lookup(lookup) VALUES ('rebuild');"""
    source = cluster.primary(schema=SHOP + script * (made == "before"))
    replica = audited_replica(cluster, source, *NO_HASH)
    execute(source.db, script * (made == "after"))
    execute(source.db, f"INSERT INTO customers VALUES (2, 'Bo', '{SECRET}2', NULL)")
    assert_holds(source, replica, INNOCENT)
    assert layout(replica.db)["customers"] == [*PUBLIC_COLUMNS, "shout"]
    assert query(replica.db, "SELECT name FROM sqlite_schema WHERE type <> 'table' ORDER BY 1") == [
        ("by_name",), ("names",)]
    assert "lookup" in listed(replica.wait_healthy())
    assert_audit_matches(cluster, replica)
    assert inserted(clean_changes(source, *NO_HASH).json_lines(), "customers")[-1]["name"] == "Bo"


def test_update_of_only_an_excluded_column_is_no_change(cluster, accounts):
    replica = audited_replica(cluster, accounts, *NO_HASH)
    execute(accounts.db, f"UPDATE customers SET password_hash = '{SECRET}2';"
            f"UPDATE customers SET name = 'Bo', password_hash = '{SECRET}3'; DELETE FROM customers")
    assert_holds(accounts, replica, INNOCENT)
    assert replica.status()["table_apply"]["updates"] == 1
    ann = {"id": 1, "name": "Ann", "email": "ann@example.org"}
    bo = ann | {"name": "Bo"}
    assert [(change["old"], change["new"]) for change in clean_changes(accounts, *NO_HASH).json_lines()
            if change["table"]] == [(ann, bo), (bo, None)]


def test_changed_column_exclusion_copies_the_table_again(cluster, accounts):
    replica = cluster.standby(accounts, "--tables", *NO_CARDS)
    everything = layout(accounts.db)["customers"]
    for options, columns in [(NO_HASH, PUBLIC_COLUMNS), (NO_CARDS, everything)]:
        replica.options[-2:] = options
        replica.restart()
        execute(accounts.db, f"INSERT INTO customers(name, password_hash) VALUES ('Bo', '{SECRET}')")
        replica.catch_up()
        replica.wait_healthy()
        assert query(replica.db, "SELECT * FROM customers") == query(
            accounts.db, f"SELECT {', '.join(columns)} FROM customers")
        wait_until(lambda: bool(files_showing(replica)) == (columns == everything), "the old values to go")


@pytest.mark.parametrize("name, left", [
    ("a.b", {"a": ["x"]}),  # It may mean either, so neither arrives.
    ("main.A.B", {"a": ["x"]}),
    ('"a"."x"', {"a": ["b"], "a.b": ["y", "z"]}),
    ('"a.b"', {"a": ["x", "b"]}),
    ("main.[a.b]", {"a": ["x", "b"]}),
    ('"a.b".z', {"a": ["x", "b"], "a.b": ["y"]}),
])
def test_dots_in_names(cluster, name, left):
    source = cluster.primary(schema='CREATE TABLE a(x, b); CREATE TABLE "a.b"(y, z)')
    assert layout(cluster.standby(source, "--tables", "--exclude", name).db) == left
