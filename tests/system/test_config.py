"""`serve --config`, the daemon's log, and an operator's own certificates."""

import json
import signal
import socket

import pytest

from harness import BANK, REDOUBT, assert_same_pages, bank, execute, wait_until
from harness.groups import group_node
from harness.processes import run

CLEAN = """name = "n"
retain = "7d"

[[database]]
path = "é.db"
create = true
[[database]]
path = "b.db"
follow = "db2:7420"
"""


def check(cluster, content, code=0):
    (cluster.folder / "redoubt.toml").write_bytes(content)
    return cluster.redoubt("serve", "--config", "redoubt.toml", "--check", code=code)


def test_file_as_windows_editors_save_it(cluster):
    clean = check(cluster, CLEAN.encode()).out
    assert f"{cluster.folder}/é.db" in clean and "following db2:7420" in clean
    assert check(cluster, CLEAN.replace("\n", " \r\n").rstrip().encode("utf-8-sig")).out == clean
    assert "UTF-8" in check(cluster, CLEAN.encode("utf-16"), code=2).err
    assert sorted(path.name for path in cluster.folder.iterdir()) == ["logs", "redoubt.toml"]


@pytest.mark.parametrize("old, new, words", [
    ("retain", "retian", ["line 2", "retian", "did you mean retain?"]),
    ("7d", "${REDOUBT_UNSET}", ["line 2", "REDOUBT_UNSET is not set"]),
    ("7d", "${HOME", ["line 2", "has no }"]),
    ("7d", "${file:absent}", ["line 2", "absent"]),
    ("7d", "a week", ["line 2", "duration"]),
    ('"7d"', "7d", ["line 2"]),
    ('"db2:7420"', "true", ["line 9"]),
    ("b.db", "é.db", ["line 7", "two databases"]),
    (CLEAN, "", ["no database"]), ('retain = "7d"', "include = []", ["line 2", "empty"]),
])
def test_mistake_is_an_error_with_its_line(cluster, old, new, words):
    said = check(cluster, CLEAN.replace(old, new).encode(), code=2).err
    assert all(word in said for word in words), said


def test_variables_and_files_are_put_in_as_text(cluster):
    (cluster.folder / "address").write_bytes("db2:7420\r\n".encode("utf-8-sig"))
    (cluster.folder / "redoubt.toml").write_text(
        'exec = "echo ${REDOUBT_ROLE}"\n' + CLEAN.replace("é", "${STEM}-$${x}-$y").replace("db2:7420",
                                                                                           "${file:address}"))
    out = cluster.redoubt("serve", "--config", "redoubt.toml", "--check", env={"STEM": 'a"${HOME}'}).out
    assert f'{cluster.folder}/a"${{HOME}}-${{x}}-$y.db' in out and "following db2:7420" in out


@pytest.mark.parametrize("options, words", [
    ("app.db", "does not exist"), ("none/app.db --create", "the folder"),
    ("app.db --follow db1:7420", "no cluster key"), ("app.db --create --key logs", "logs")])
def test_the_check_finds_what_would_stop_a_start(cluster, options, words):
    assert words in cluster.redoubt("serve", *options.split(), "--check", code=1).err
    assert [path.name for path in cluster.folder.iterdir()] == ["logs"]


@pytest.mark.parametrize("words, meant", [
    ("serv app.db", "serve"), ("stauts", "status"), ("serve app.db --folow db1", "--follow"),
    ("serve app.db --snyc", "--sync"), ("serve app.db --min_in_sync=0", "--min-in-sync"),
    ("promote --for", "--force"), ("frobnicate", None), ("status now", None)])
def test_a_slip_gets_a_suggestion(cluster, words, meant):
    said = cluster.redoubt(*words.split(), code=2).err
    assert f"did you mean {meant}?" in said if meant else "did you mean" not in said


def test_commands_find_the_node_and_the_key_in_the_configuration(cluster):
    node = group_node(cluster, "a", ["app"], retain="${RETAIN}").start(env={"RETAIN": "1h"})
    file = node.write_configuration()
    assert "Node a at" in cluster.redoubt("status", "--config", file).out
    cluster.redoubt("wait", env={"REDOUBT_CONFIG": str(file)})
    other = cluster.standby(node)
    assert "Node b at" in cluster.redoubt("status", "--config", file, "--node", other.address).out
    assert "absent.toml" in cluster.redoubt("status", "--config", "absent.toml", code=1).err


def test_a_database_stands_for_its_data_directory(cluster, pair):
    cluster.redoubt("restore", pair[0].db, "out.db")
    assert_same_pages(pair[0].db, cluster.folder / "out.db")
    assert "no data directory" in cluster.redoubt("restore", "out.db", "again.db", code=1).err


class Many:
    """A daemon with a configuration file."""

    def __init__(self, cluster, name, databases, extra=""):
        self.node = cluster.node(name)
        self.folder, self.extra = self.node.db.parent, extra
        self.write(databases)
        self.process = cluster.spawn([REDOUBT, "serve", "--config", self.folder / "redoubt.toml"])

    def write(self, databases):
        head = (f'name = "{self.node.name}"\nlisten = "{self.node.address}"\nhttp = "off"\n'
                f'key = "{self.node.key}"\n{self.extra}\n')
        (self.folder / "redoubt.toml").write_text(head + "".join(f'[[database]]\npath = "{name}.db"\n'
                                                                 for name in databases))

    def await_states(self, **wanted):
        def states():
            result = self.node.cli("status", "--json", code=None)
            return {each["name"]: each["healthy"] and each["role"]
                    for each in result.json()["databases"]} if result.out else None
        wait_until(lambda: states() == wanted, f"{self.node} to have {wanted}")


def test_many_databases_reload_and_move_together(cluster):
    (cluster.folder / "a").mkdir()
    (cluster.folder / "a" / "broken.db").write_text("not a database")
    for name in "xyz":
        execute(cluster.folder / "a" / f"{name}.db", BANK)
    first = Many(cluster, "a", ["x", "y", "broken"])
    first.await_states(x="primary", y="primary", broken=False)
    second = Many(cluster, "b", ["x", "z"], f'follow = "{first.node.address}"')
    second.await_states(x="standby", z=False)

    first.write(["x", "z"])
    first.process.popen.send_signal(signal.SIGHUP)
    first.await_states(x="primary", z="primary")
    second.await_states(x="standby", z="standby")
    (first.folder / "redoubt.toml").write_text("nonsense")
    first.process.popen.send_signal(signal.SIGHUP)
    wait_until(lambda: "stays as it was" in first.process.log(), "the bad file to be refused")

    assert "--database" in second.node.cli("promote", code=2).err
    second.node.cli("promote", "--all")
    first.await_states(x="standby", z="standby")
    for name in "xz":
        bank.transfer(second.folder / f"{name}.db", name)
        first.node.cli("wait", "--database", name)
        assert_same_pages(second.folder / f"{name}.db", first.folder / f"{name}.db")


def test_json_log_and_readiness(cluster):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        address = f"redoubt-test-{cluster.address()}"
        systemd.bind("\0" + address)
        primary = cluster.primary("--log-format", "json", env={"NOTIFY_SOCKET": "@" + address})
        assert systemd.recv(100) == b"READY=1"
    primary.stop()
    lines = [json.loads(line) for line in primary.log().splitlines()]
    assert any(line.get("database") == "app" and "primary" in line["message"] for line in lines)


def test_own_authority(cluster):
    def certify(name, *signing):
        files = [cluster.folder / f"{name}.{kind}" for kind in ("crt", "key")]
        run([
            "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
            "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-out", files[0], "-keyout",
            files[1], *signing
        ]).expect(0)
        return ["--tls-ca", cluster.folder / "ca.crt", "--tls-cert", files[0], "--tls-key", files[1]]

    certify("ca")
    signing = ["-CA", cluster.folder / "ca.crt", "-CAkey", cluster.folder / "ca.key"]
    first, second = cluster.address(), cluster.address()
    execute(cluster.folder / "a.db", BANK)
    for name, options in (("a", ["--listen", first]), ("b", ["--listen", second, "--follow", first])):
        cluster.spawn([
            REDOUBT, "serve", cluster.folder / f"{name}.db", "--http", "off", *options,
            *certify(name, *signing)
        ])
    operator = certify("operator", *signing)
    wait_until(lambda: cluster.redoubt("wait", "--node", second, *operator, code=None).code == 0,
               "the standby")
    assert_same_pages(cluster.folder / "a.db", cluster.folder / "b.db")
    cluster.redoubt("status", "--node", first, *certify("stranger"), code=1)
