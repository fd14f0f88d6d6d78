"""The package, the manual's commands and the demonstrations."""

import os
import re
import shlex
import sys

import pytest
import yaml

from harness import BUILD, ROOT, execute, query, rounds, wait_until
from harness.machines import Machines
from harness.processes import run


def assert_runs_demo(cluster, prefix):
    program = prefix / "bin/redoubt"
    result = run([program, "demo", "--duration", "1s"], {
        "TMPDIR": str(cluster.folder)
    }, cwd=cluster.folder).expect(0)
    assert "b is the primary" in result.out and "Both nodes have the same" in result.out
    assert not list(cluster.folder.glob("redoubt-demo*"))
    assert run([program, "run", "--", "printenv",
                "LD_PRELOAD"]).out.strip() == str(prefix / "lib/libredoubt_guard.so")


def test_package(cluster):
    run([ROOT / "dev", "package", cluster.folder], {"REDOUBT_BUILD": str(BUILD)}).expect(0)
    package, = cluster.folder.glob("redoubt_*.deb")
    assert "libgrpc++" in run(["dpkg-deb", "--field", package, "Depends"]).out
    run(["dpkg-deb", "--extract", package, cluster.folder / "root"]).expect(0)
    prefix = cluster.folder / "root/usr"
    assert_runs_demo(cluster, prefix)
    assert (prefix / "include/redoubt/v1/changes.proto").exists()
    assert "redoubt promote" in run(["man", "-l", prefix / "share/man/man1/redoubt.1"]).expect(0).out

    completion = f"source {prefix}/share/bash-completion/completions/redoubt;" \
                 " COMP_WORDS=(redoubt promote --fo); COMP_CWORD=2;" \
                 " $(complete -p redoubt | grep -o '_redoubt\\w*') redoubt --fo promote; echo ${COMPREPLY[@]}"
    assert run(["bash", "-c", completion], {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}).out == "--force\n"

    unit = cluster.folder / "redoubt@www-data.service"
    unit.write_text(
        (prefix / "lib/systemd/system/redoubt@.service").read_text().replace("=redoubt ",
                                                                             f"={prefix}/bin/redoubt "))
    assert run(["systemd-analyze", "verify", "--man=no", unit]).expect(0).err == ""


def test_install_from_a_clone(cluster):
    """Building again takes minutes, so a quick run installs this checkout's build."""
    build = BUILD
    if rounds(0, 1):
        run(["git", "clone", ROOT.as_uri(), cluster.folder / "clone"]).expect(0)
        run([cluster.folder / "clone/dev", "build", "redoubt", "redoubt_guard"], timeout=1800).expect(0)
        build = cluster.folder / "clone/build"
    run(["cmake", "--install", build, "--prefix", cluster.folder / "prefix"]).expect(0)
    assert_runs_demo(cluster, cluster.folder / "prefix")


def test_deployment_guide_word_for_word(cluster):
    machines = Machines(cluster)
    execute(cluster.folder / "db1/app.db", "CREATE TABLE precious(x); INSERT INTO precious VALUES (1)")
    said = machines.follow("deploying.md")
    assert "hello\n" in said and "db2 is the primary, in epoch 2" in said
    execute(cluster.folder / "db2/app.db", "INSERT INTO precious VALUES (2)")
    wait_until(lambda: len(query(cluster.folder / "db1/app.db", "SELECT * FROM precious")) == 2,
               "db1 to follow")


def test_tutorial_word_for_word(cluster):
    page = (ROOT / "docs/tutorial.md").read_text()
    assert page.count("```") == 2 * page.count("```sh db"), "a block would not be run"
    said = Machines(cluster).follow("tutorial.md")
    for printed in ["milk\neggs\n", "db2 is the primary, in epoch 2", "milk\neggs\nbread\ntea\n"]:
        assert printed in said


def test_failover_demo():
    result = run([sys.executable, "-m", "demos.failover"], {"PYTHONPATH": str(ROOT / "tests")}).expect(0)
    assert "b took over" in result.out and ", 0 are missing" in result.out


def test_web_demo():
    result = run([sys.executable, "-m", "demos.web"], {"PYTHONPATH": str(ROOT / "tests")}).expect(0)
    assert "and 0 requests failed" in result.out and ", 0 are missing" in result.out


def test_manual_names_every_option_and_command(cluster):
    for page, command, pattern in (("configuration", "serve", r"^  (--[a-z-]+)"), ("commands", None,
                                                                                   r"^  ([a-z]+)  ")):
        names = re.findall(pattern, cluster.redoubt(*filter(None, [command]), "--help").out, re.MULTILINE)
        text = (ROOT / f"docs/{page}.md").read_text()
        assert len(names) > 10 and [name for name in names if name not in text] == []


@pytest.mark.parametrize("name", ["compose.yaml", "compose.failover.yaml"])
def test_compose_commands_are_valid(cluster, name):
    services = yaml.safe_load((ROOT / "deploy/container" / name).read_text())["services"]
    for node in "ab":
        # Status 1 is for the container's files, which are not here.
        assert cluster.redoubt(*shlex.split(services[node]["command"]), "--check", code=None).code in (0, 1)
