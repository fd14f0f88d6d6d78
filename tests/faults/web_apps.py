"""Real web applications. Each keeps titles: a POST to `path` adds one, and a GET lists the latest."""

import os
import shutil
import sys
import unittest
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Sequence

from harness import BUILD, Cluster
from harness.processes import run
from harness.proxies import Client

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


class WebApp(ABC):
    path: str
    titles: str  # The query for all of them.
    write_headers = FORM
    wrapper: Sequence[object] = ()  # For the daemon, and so for the application too.

    @abstractmethod
    def install(self, db: Path, address: str, first: bool) -> list[object]:
        """Prepares a node's folder, and the database if it is the `first`. Returns the command to serve."""

    def populate(self, client: Client) -> None:
        """Makes what `path` needs, once the application serves."""


class Django(WebApp):
    path = "/notes"
    titles = "SELECT title FROM notes_note"

    def __init__(self) -> None:
        if not shutil.which("gunicorn"):
            raise unittest.SkipTest("gunicorn is not installed")

    def install(self, db: Path, address: str, first: bool) -> list[object]:
        project = Path(__file__).with_name("django_notes.py")
        env = ["env", f"NOTES_DB={db}"]
        if first:
            run([*env, sys.executable, "-I", project]).expect(0)
        return [*env, "gunicorn", "faults.django_notes", "--pythonpath", project.parents[1],
                "--bind", address, "--workers", 2, "--preload"]


# Nothing may leave the machine, and only the repositories' folder is shared between the nodes.
_APP_INI = """\
RUN_USER = nobody
WORK_PATH = {home}
[server]
HTTP_ADDR = {host}
HTTP_PORT = {port}
ROOT_URL = http://localhost/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
PATH = {db}
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[repository]
ROOT = {repositories}
[security]
INSTALL_LOCK = true
SECRET_KEY = for-tests
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[mirror]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
"""


class Gitea(WebApp):
    """Its titles are those of issues, which are kept in the database alone."""

    path = "/api/v1/repos/owner/notes/issues?limit=5"
    titles = "SELECT name FROM issue"
    # Gitea will not run as root. The change of user clears the signal that ties a process to this one.
    wrapper = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "--pdeathsig=KILL")

    def __init__(self, cluster: Cluster) -> None:
        self._program = BUILD / "gitea/bin/gitea"
        if not self._program.exists():
            raise unittest.SkipTest("Gitea is not installed; ./dev faults does that where micromamba is")
        self._folder = cluster.folder

    def install(self, db: Path, address: str, first: bool) -> list[object]:
        home, (host, port) = db.parent / "gitea", address.split(":")
        home.mkdir()
        config = home / "app.ini"
        config.write_text(_APP_INI.format(home=home, host=host, port=port, db=db,
                                          repositories=self._folder / "repositories"))
        for path in (self._folder, db.parent, home, config):
            shutil.chown(path, "nobody", "nogroup")
        gitea = ["env", "USER=nobody", f"HOME={home}", self._program, "--config", config]
        if first:
            run([*self.wrapper, *gitea, "migrate"]).expect(0)
            made = run([*self.wrapper, *gitea, "admin", "user", "create", "--username", "owner", "--email",
                        "owner@example.invalid", "--password", os.urandom(12).hex(), "--access-token",
                        "--must-change-password=false"]).expect(0)
            token = next(line.split()[-1] for line in made.out.splitlines() if "Access token" in line)
            self.write_headers = {**FORM, "Authorization": f"token {token}"}
        return [*gitea, "web"]

    def populate(self, client: Client) -> None:
        client.send("POST", "/api/v1/user/repos", "name=notes", self.write_headers).receive().json()
