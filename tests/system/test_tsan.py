"""That a run under ThreadSanitizer can fail."""

import shutil
import signal
import sys

import pytest

from harness import BUILD, GUARD, REDOUBT, ROOT
from harness.processes import run
from harness.settings import TSAN

pytestmark = pytest.mark.skipif(not TSAN, reason="this build has no ThreadSanitizer")
RACE = BUILD / "tsan_race"


def test_the_daemon_is_instrumented_and_the_guard_is_not():
    assert [path for path in (REDOUBT, GUARD) if b"__tsan_write8" in path.read_bytes()] == [REDOUBT]


@pytest.mark.parametrize("kind", ["store", "memcpy", "delete"])
def test_a_race_is_a_crash(kind):
    result = run([RACE, kind], {"TSAN_OPTIONS": ""}).expect(-signal.SIGABRT)
    assert "ThreadSanitizer: data race" in result.err


def test_a_race_fails_a_test_that_ignores_the_process(tmp_path):
    shutil.copy(ROOT / "tests/system/conftest.py", tmp_path)
    (tmp_path / "pytest.ini").write_text("[pytest]\n")
    (tmp_path / "test_it.py").write_text(
        f"import subprocess\ndef test_it(): subprocess.run([{str(RACE)!r}, 'store'])")
    result = run([sys.executable, "-m", "pytest", "-q"], {"PYTHONPATH": str(ROOT / "tests")}, cwd=tmp_path)
    assert "ThreadSanitizer: data race" in result.expect(1).out and "1 passed, 1 error" in result.out
