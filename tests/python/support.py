"""What the tests share, besides fixtures."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = Path(os.environ.get("RETAKE_TEST_TOOLS", "/opt/retake-test-tools"))
IS_ROOT = os.geteuid() == 0
COMMAND = str(Path(sys.executable).with_name("retake"))


def require(available, need):
    """Skips the test unless the machine has what it needs. In CI, that fails it."""
    if not available:
        pytest.skip(f"needs {need}")


def require_program(name):
    require(shutil.which(name), f"`{name}`")


def sh(script, **options):
    done = subprocess.run(script, shell=True, text=True, capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def command(*arguments):
    """The JSON reply of the `retake` command."""
    return json.loads(subprocess.check_output([COMMAND, "--json", *arguments]))


def python(script, *arguments, **options):
    """What `script` prints, in an interpreter of its own."""
    words = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(words, text=True, capture_output=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def changed(result):
    return [(change.kind, change.path) for change in result.changes]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.01)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
