import fcntl
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BANK, Cluster
from harness.archives import Minio, Relay
from harness.settings import TSAN
from harness.sqlites import SQLITES


def pytest_collection_modifyitems(items):
    """Tests that run alone go first, so that they wait for no long test."""
    items.sort(key=lambda item: not item.get_closest_marker("alone"))


@pytest.fixture(autouse=True)
def machine(request):
    """Keeps other workers from running beside a test marked `alone`. Any two files serve as the locks."""
    with open(__file__) as in_use, open(request.config.inipath) as queue:
        fcntl.flock(queue, fcntl.LOCK_EX)
        fcntl.flock(in_use, fcntl.LOCK_EX if request.node.get_closest_marker("alone") else fcntl.LOCK_SH)
        fcntl.flock(queue, fcntl.LOCK_UN)
        yield


@pytest.fixture(autouse=TSAN)
def tsan_reports():
    """Fails the test if ThreadSanitizer reported in any process under it, however that process ended."""
    with tempfile.TemporaryDirectory(prefix="redoubt-tsan-") as folder, pytest.MonkeyPatch.context() as patch:
        os.chmod(folder, 0o1777)  # Some tests run the daemon as another user.
        patch.setenv("TSAN_OPTIONS", f"{os.environ.get('TSAN_OPTIONS', '')} log_path={folder}/report")
        yield
        if reports := [path.read_text(errors="replace") for path in Path(folder).iterdir()]:
            pytest.fail("\n".join(reports), pytrace=False)


@pytest.fixture
def cluster(request, tmp_path):
    """A scratch cluster. Its folder is kept only if the test fails."""
    scratch = request.node.cluster = Cluster(tmp_path)
    yield scratch
    scratch.close()
    if not getattr(request.node, "failed", False):
        shutil.rmtree(tmp_path)


@pytest.fixture(params=SQLITES, ids=str)
def sqlite_env(request):
    """Makes an application use each SQLite in turn."""
    return request.param.env


@pytest.fixture
def pair(cluster):
    """A primary with the bank's tables, and its standby."""
    primary = cluster.primary(schema=BANK)
    return primary, cluster.standby(primary)


@pytest.fixture(scope="module")
def minio():
    with Cluster() as host:
        yield Minio(host).address


@pytest.fixture
def relay(cluster, minio):
    return Relay(cluster, minio)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and report.when != "teardown" and hasattr(item, "cluster"):
        item.failed = True
        report.sections.append((f"daemons' logs, in {item.cluster.folder}", item.cluster.logs()))
