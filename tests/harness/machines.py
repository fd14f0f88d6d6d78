"""Two machines, db1 and db2, on which the manual's commands are typed."""

import os
import re
import subprocess

from .cluster import Cluster
from .network import Network
from .processes import Process
from .settings import BUILD, ROOT
from .waiting import wait_until

# What stands in: a local copy for scp, and a shared folder for the network disk at /mnt.
_SET_UP = """
set -e; cd; unset XDG_CONFIG_HOME
hostname {name}; mount --bind {folder}/hosts /etc/hosts; mount --bind {folder}/share /mnt
scp() {{ cp -p {folder}/"${{1/:/\\/}}" "$2"; }}
"""


class Machines:
    """Each has a network, a home folder and a shell of its own."""

    def __init__(self, cluster: Cluster) -> None:
        network, folder = Network(cluster), cluster.folder
        hosts = [network.host(name) for name in ("db1", "db2")]
        (folder / "hosts").write_text("".join(f"{host.address} {host.name}\n" for host in hosts))
        (folder / "share").mkdir()
        self._shells = {}
        for host in hosts:
            (folder / host.name).mkdir()
            shell = Process([*host.wrapper, "unshare", "--mount", "--uts", "--pid", "--mount-proc",
                             "--kill-child", "bash"],
                            folder / "logs" / f"{host.name}.log",
                            {"HOME": str(folder / host.name), "PATH": f"{BUILD}:{os.environ['PATH']}"},
                            stdin=subprocess.PIPE)
            cluster.processes.append(shell)
            self._shells[host.name] = shell
            self.type(host.name, _SET_UP.format(name=host.name, folder=folder))

    def type(self, name: str, commands: str) -> str:
        """Returns what they print. Each must succeed."""
        shell = self._shells[name]
        before = len(shell.log())
        assert shell.popen.stdin
        shell.popen.stdin.write(f"{commands}echo '<done>'\n".encode())
        shell.popen.stdin.flush()
        wait_until(lambda: "<done>" in shell.log()[before:] or not shell.running, commands)
        assert shell.running, f"{commands}failed on {name}:\n{shell.log()}"
        return shell.log()[before:]

    def follow(self, page: str) -> str:
        """Types each block of the page that names a machine."""
        blocks = re.findall(r"```sh (db\d)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
        return "".join(self.type(name, commands) for name, commands in blocks)
