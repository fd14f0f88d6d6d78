"""Real daemons and real applications in a scratch folder, for system tests, faults and benchmarks.

    with Cluster() as cluster:
        primary = cluster.primary(schema=BANK)
        standby = cluster.standby(primary)
        cluster.bank_writer(primary, count=100).finish()
        cluster.converge(primary, standby)
"""

from .apps import App, BankWriter, Session
from .bank import BANK
from .cluster import Cluster
from .database import assert_same_pages, connect, dump, execute, pages, query, scalar
from .node import Node
from .ports import free_port
from .processes import Process, Result
from .settings import BUILD, GUARD, REDOUBT, ROOT, rounds, sample
from .waiting import wait_until
from .workload import Workload

__all__ = [
    "App", "BANK", "BUILD", "BankWriter", "Cluster", "GUARD", "Node", "Process", "REDOUBT", "ROOT", "Result",
    "Session", "Workload", "assert_same_pages", "connect", "dump", "execute", "free_port", "pages", "query",
    "rounds", "sample", "scalar", "wait_until",
]
