import shutil

import pytest

from harness import BANK, Cluster


@pytest.fixture
def cluster(request, tmp_path):
    """A scratch cluster. Its folder is kept only if the test fails."""
    scratch = request.node.cluster = Cluster(tmp_path)
    yield scratch
    scratch.close()
    if not getattr(request.node, "failed", False):
        shutil.rmtree(tmp_path)


@pytest.fixture
def pair(cluster):
    """A primary with the bank's tables, and its standby."""
    primary = cluster.primary(schema=BANK)
    return primary, cluster.standby(primary)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and report.when != "teardown" and hasattr(item, "cluster"):
        item.failed = True
        report.sections.append((f"daemons' logs, in {item.cluster.folder}", item.cluster.logs()))
