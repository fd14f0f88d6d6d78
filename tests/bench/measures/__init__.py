"""Importing this registers every measure. They run in this order, which puts the long ones last."""

from . import machine, latency, application, backlog, roles, copying, idle, web  # noqa: F401
from . import monitoring, row_costs, growth, large, loading, archiving  # noqa: F401
