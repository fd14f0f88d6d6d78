"""The audit log's form and files."""

import re

from harness import BANK, bank, execute, wait_until
from harness.rows import assert_same_rows, audit_files, audit_statements, replay_audit


def test_form(cluster):
    audit = cluster.folder / "audit"
    primary = cluster.primary("--audit-dir", audit,
                              schema="CREATE TABLE t(id INTEGER PRIMARY KEY, u UNIQUE, a, b)")
    execute(primary.db, "INSERT INTO t VALUES (7, 'u', 1, 2); UPDATE t SET b = 'it''s'")
    primary.stop()
    execute(primary.db, "DELETE FROM t")
    primary.start().catch_up()
    file, = audit_files(audit)
    assert file.name == "app.sql.0" and file.stat().st_mode & 0o077 == 0
    assert re.sub(r"\d{4}-\S+Z|\d+/\d+:\d+", "_", file.read_text()) == """\
-- These changes follow commit _, of _
-- commit _
BEGIN;
-- _ | 1 | 31 | 52
-- SELECT * FROM "t" WHERE "id"=7;
INSERT INTO "t"("id","u","a","b") VALUES(7,'u',1,2);
COMMIT;
-- commit _
BEGIN;
-- _ | 2 | 31 | 40
-- SELECT * FROM "t" WHERE "id"=7;
UPDATE "t" SET "b"='it''s' WHERE "id"=7;
COMMIT;
-- commit _ merged: the net effect of all that was committed while the daemon was not capturing
BEGIN;
-- _ | 3 | 31 | 29
-- SELECT * FROM "t" WHERE "id"=7;
DELETE FROM "t" WHERE "id"=7;
COMMIT;
"""


def test_files_roll_and_go_only_if_a_count_is_set(cluster):
    audit = cluster.folder / "audit"
    primary = cluster.primary("--audit-dir", audit, "--audit-file-size", "4KiB")
    execute(primary.db, BANK)
    bank.transfer(primary.db, *bank.names("t", 40))
    primary.catch_up()
    assert len(audit_files(audit)) > 5
    assert all(path.read_text().endswith("COMMIT;\n") for path in audit_files(audit))
    assert_same_rows(primary.db, replay_audit(cluster, audit))
    last_id = audit_statements(audit)[-1][0]

    primary.options += ["--audit-files", "3"]
    primary.restart()
    bank.transfer(primary.db, "one more")
    primary.catch_up()
    assert len(audit_files(audit)) == 3
    assert last_id + 1 in dict(audit_statements(audit))


def test_archived_file_is_followed_by_the_next(cluster):
    audit = cluster.folder / "audit"
    primary = cluster.primary("--audit-dir", audit, schema="CREATE TABLE t(x)")
    for number in range(3):
        execute(primary.db, "INSERT INTO t VALUES (1)")
        primary.catch_up()
        assert [each for each, _ in audit_statements(audit)] == [number + 1]
        file = audit / f"app.sql.{number}"
        file.write_text("") if number else file.rename(cluster.folder / "archived")


def test_log_is_not_kept_for_an_audit_log_that_was_given_up(cluster):
    primary = cluster.primary("--segment-size", "64KiB", "--retain", "1s", "--audit-dir",
                              cluster.folder / "audit", schema=BANK)
    primary.catch_up()
    primary.options = primary.options[:-2]
    primary.restart()
    first, churn = primary.segments()[0], "UPDATE account SET filler = randomblob(50)"
    wait_until(lambda: execute(primary.db, churn) or not first.exists(), "the log to go")


def test_folder_of_another_node_is_reported(cluster):
    audit = cluster.folder / "audit"
    primary = cluster.primary("--audit-dir", audit)
    primary.catch_up()
    standby = cluster.standby(primary, "--audit-dir", audit, wait=False)
    standby.wait_problem("--audit-dir")
    execute(primary.db, BANK)
    standby.wait_for(lambda status: status["commits"], "to go on all the same")


def test_page_size_change_is_followed_by_a_copy(cluster):
    audit = cluster.folder / "audit"
    primary = cluster.primary("--audit-dir", audit)
    replica = cluster.standby(primary, "--tables")
    execute(primary.db, BANK)
    primary.stop()
    execute(primary.db, "PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM; DROP TABLE counter")
    primary.start().catch_up()
    replica.catch_up()
    for copy in (replica.db, replay_audit(cluster, audit)):
        assert_same_rows(primary.db, copy)
