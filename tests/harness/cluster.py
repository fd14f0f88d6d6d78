"""A scratch folder of nodes and applications that share a key, and end together."""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Any, Mapping, Optional, Sequence, TypeVar, Union

from .apps import App, BankWriter, Session
from .database import assert_same_pages, execute
from .node import Node
from .ports import free_port, release_port
from .processes import Process, Result, run
from .settings import GUARD, PATIENCE, REDOUBT

Env = Optional[Mapping[str, str]]
P = TypeVar("P", bound=Process)
NO_SYNC = "PRAGMA synchronous = NORMAL"


class Cluster:
    """Use it in a `with`, which adds the daemons' logs to any failure. Without `folder`, it makes one."""

    def __init__(self, folder: Optional[Path] = None) -> None:
        self.cleanup = ExitStack()  # Unwound once every process has ended.
        if folder is None:
            folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="redoubt-")))
        self.folder = folder.resolve()
        (self.folder / "logs").mkdir(parents=True)
        self.key = self.folder / "cluster.key"
        self.nodes: list[Node] = []
        self.processes: list[Process] = []

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, kind: Optional[type], error: Optional[BaseException],
                 trace: Optional[TracebackType]) -> None:
        if error:
            error.add_note(self.logs())
        self.close()

    def close(self) -> None:
        """Kills what still runs. Fails if any daemon ever crashed."""
        with self.cleanup:
            everything = self.processes + [process for node in self.nodes for process in node.runs]
            crashes = [f"{process.command} crashed:\n{process.log()[-3000:]}"
                       for process in everything if process.crashed]
            for process in everything:
                process.kill()
            assert not crashes, "\n".join(crashes)

    def logs(self, lines: int = 40) -> str:
        """The end of each daemon's log."""
        return "\n".join(
            "\n".join([f"===== {node}", *node.log_path.read_text(errors="replace").splitlines()[-lines:]])
            for node in self.nodes if node.runs)

    def address(self, host: str = "127.0.0.1") -> str:
        port = free_port()
        self.cleanup.callback(release_port, port)
        return f"{host}:{port}"

    # Nodes.

    def node(self, name: str, *options: object, db: Optional[Path] = None, http: bool = False,
             host: str = "127.0.0.1", wrapper: Sequence[object] = (), env: Env = None,
             program: Path = REDOUBT) -> Node:
        """A node that is not started yet. Its database is NAME/app.db unless given."""
        db = db or self.folder / name / "app.db"
        db.parent.mkdir(parents=True, exist_ok=True)
        node = Node(name, db, self.address(host), self.address(host) if http else None, self.key,
                    self.folder / "logs" / f"node-{len(self.nodes)}.log", options, wrapper, env or {},
                    program)
        self.nodes.append(node)
        return node

    def primary(self, *options: object, name: str = "a", source: Optional[Path] = None, schema: str = "",
                **placement: Any) -> Node:
        """A running primary, on a copy of `source`, or what the script `schema` makes, or a new database."""
        node = self.node(name, *options, **placement)
        if source:
            shutil.copyfile(source, node.db)
        if schema:
            execute(node.db, schema)
        if not node.db.exists():
            node.options.append("--create")
        node.start(wait=False).wait_writable()
        return node

    def standby(self, upstream: Node, *options: object, name: str = "b", wait: bool = True,
                **placement: Any) -> Node:
        """A running follower, caught up unless `wait` is false. With --tables, it is a table replica."""
        node = self.node(name, "--follow", upstream.address, *options, **placement).start()
        if wait:
            node.catch_up()
        return node

    def converge(self, primary: Node, *standbys: Node) -> None:
        """With the writers stopped: waits for the standbys, and checks that every page is the primary's."""
        for standby in standbys:
            standby.catch_up()
        assert_same_pages(primary.db, *(standby.db for standby in standbys))

    # Commands.

    def redoubt(self, *arguments: object, code: Optional[int] = 0, env: Env = None) -> Result:
        """Runs a command that needs no daemon. The default key is looked for in the scratch folder."""
        env = {"XDG_CONFIG_HOME": str(self.folder / "config"), **(env or {})}
        return run([REDOUBT, *arguments], env, cwd=self.folder).expect(code)

    def restore(self, node: Node, *options: object) -> Path:
        """Restores from a node's data directory into a new file, and returns that."""
        output = Path(tempfile.mkdtemp(prefix="restored-", dir=self.folder)) / "app.db"
        self.redoubt("restore", node.data_dir, output, *options)
        return output

    def spawn(self, command: Sequence[object], env: Env = None) -> Process:
        """Runs any command in the background, until the cluster closes."""
        return self._own(Process(command, self._log_path("command"), env))

    # Applications. They run until stopped unless given a `count`; `pause` is the seconds between turns.

    def bank_writer(self, *places: Union[Node, Path], count: Optional[int] = None, pause: float = 0.002,
                    timeout: float = PATIENCE, persist: bool = False, guarded: bool = False,
                    memo_bytes: int = 16, setup: str = NO_SYNC, wrapper: Sequence[object] = ()) -> BankWriter:
        """Makes transfers. An error ends it, or with `persist` sends it to the next place to reconnect."""
        log_path = self._log_path("writer")
        arguments = dict(paths=[str(_path(place)) for place in places], name=log_path.stem, count=count,
                         pause=pause, timeout=timeout, persist=persist, memo_bytes=memo_bytes, setup=setup)
        return self._own(BankWriter("bank_writer", arguments, log_path, wrapper, _guard(guarded)))

    def bank_reader(self, place: Union[Node, Path], pause: float = 0.002, reconnect: bool = False) -> App:
        """Fails if the bank's total is ever wrong, or its history goes back."""
        arguments = dict(path=str(_path(place)), pause=pause, reconnect=reconnect)
        return self._own(App("bank_reader", arguments, self._log_path("reader")))

    def random_writer(self, place: Union[Node, Path], seed: int, count: Optional[int] = None,
                      pause: float = 0.002, ddl: bool = True, setup: str = NO_SYNC) -> App:
        """Runs a `Workload`."""
        arguments = dict(path=str(_path(place)), seed=seed, count=count, pause=pause, ddl=ddl, setup=setup)
        return self._own(App("random_writer", arguments, self._log_path("random")))

    def session(self, place: Union[Node, Path], timeout: float = PATIENCE, guarded: bool = False,
                wrapper: Sequence[object] = ()) -> Session:
        return self._own(Session(_path(place), timeout, self._log_path("session"), wrapper, _guard(guarded)))

    def application(self, program: str, arguments: Mapping[str, Any], env: Env = None) -> App:
        """Any other of `programs`."""
        return self._own(App(program, arguments, self._log_path(program), (), env))

    def _log_path(self, kind: str) -> Path:
        return self.folder / "logs" / f"{kind}{len(self.processes)}.log"

    def _own(self, process: P) -> P:
        self.processes.append(process)
        return process


def _path(place: Union[Node, Path]) -> Path:
    return place.db if isinstance(place, Node) else place


def _guard(guarded: bool) -> Env:
    return {"LD_PRELOAD": str(GUARD)} if guarded else None
