"""Fixtures that give each test the project's files and databases as they were, by rolling back.

They do nothing until a test asks for one.
"""

from __future__ import annotations

import atexit
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pytest

from ._blocking import Plan, plans, sandbox
from ._errors import BusyError
from ._loader import native
from ._results import PlanInfo
from ._waiting import block_on, wait

# coverage.py writes these while a test runs.
_TOOLS_FILES = [".coverage", ".coverage-journal", ".coverage.*"]

# In the plan's metadata, the checkpoint from which the latest test has started.
_START_KEY = "pytest_start"

# Such a plan is left open, so that the user can roll it back.
_not_rolled_back: set[str] = set()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "retake_resources",
        "What retake's fixtures roll back. By default, what retake.toml lists, or the rootdir.",
        type="linelist",
    )
    parser.addini(
        "retake_exclude",
        "Patterns of paths that they leave alone, as in gitignore.",
        type="linelist",
    )
    parser.addini(
        "retake_outside",
        "What becomes of writes outside `retake_sandbox`: capture or allow.",
        default="capture",
    )


def _own_logs(root: Path) -> list[str]:
    """Patterns for the files in the project that this run prints to, as with `pytest > log`."""
    patterns = []
    for descriptor in Path("/proc/self/fd").iterdir():
        # One of them was this listing's, and most are not in the project.
        with suppress(FileNotFoundError, ValueError):
            is_write_only = not descriptor.lstat().st_mode & 0o400
            inside = descriptor.readlink().relative_to(root.resolve())
            if is_write_only:
                patterns.append("**/" + re.sub(r"([][*?\\ ])", r"\\\1", str(inside)))
    return patterns


def _exclusions(config: pytest.Config) -> list[str]:
    return [*_TOOLS_FILES, *_own_logs(config.rootpath), *config.getini("retake_exclude")]


def _around_a_test(plan: Plan, request: pytest.FixtureRequest) -> Iterator[Plan]:
    # A checkpoint for each test keeps what was edited between tests, and what wider fixtures made.
    before = plan.checkpoint(f"before {request.node.nodeid}", if_changed=True)
    block_on(wait(native.hold(plan.aio._name, before.id, _START_KEY)))
    _not_rolled_back.add(plan.id)
    yield plan
    try:
        plan.kill()
        plan.rollback(before, disconnect=True)
    except BaseException as error:
        message = f"retake has not rolled {request.node.nodeid} back."
        if plan.info().in_place:
            message += (
                f" Before you edit anything, run `retake plan rollback {plan.id} {before.id}`,"
                f" and then close the plan with `retake plan apply {plan.id}`."
            )
        if isinstance(error, BusyError):
            message += " A database that tests keep open must be among the `retake_resources`."
        request.session.shouldfail = message
        # After Ctrl-C, pytest prints neither that nor a log.
        atexit.register(print, message, file=sys.__stderr__)
        raise
    _not_rolled_back.remove(plan.id)


def _refuse_beside(other: PlanInfo) -> None:
    name, start = other.name, other.metadata.get(_START_KEY, "base")
    pytest.fail(
        "Another pytest is running in this project, or one was stopped before its rollback. "
        f"If it was, `retake plan diff {name} {start}` shows what has changed since its last test "
        f"began, and `retake plan rollback {name} {start}` takes that back. "
        f"Then `retake plan apply {name}` closes its plan, and keeps the project as it is.",
        pytrace=False,
    )


@pytest.fixture(scope="session")
def _retake_project_plan(pytestconfig: pytest.Config) -> Iterator[Plan]:
    if int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")) > 1:
        pytest.fail(
            "`retake_project` rolls the real project back, which would undo other workers' tests. "
            "Run these tests without `-n`, or use `retake_sandbox`.",
            pytrace=False,
        )
    root = pytestconfig.rootpath
    # No two open plans have one name, so two runs never roll each other back.
    name = f"pytest-{hashlib.sha256(bytes(root.resolve())).hexdigest()[:8]}"
    for other in plans():
        if other.name == name and other.status in ("active", "errored"):
            _refuse_beside(other)
    plan = sandbox(
        *pytestconfig.getini("retake_resources"),
        name=name,
        in_place=True,
        outside="allow",
        exclude=_exclusions(pytestconfig),
        # `retake undo` and the hooks keep to the project's own plan.
        metadata={"only_by_name": "true"},
        directory=root,
    )
    yield plan
    if plan.id not in _not_rolled_back:
        # In place this writes nothing, where a discard would take back edits between the tests.
        plan.apply()


@pytest.fixture
def retake_project(_retake_project_plan: Plan, request: pytest.FixtureRequest) -> Iterator[Plan]:
    """Lets a test change the real project and its databases, and rolls them back after it."""
    yield from _around_a_test(_retake_project_plan, request)


@pytest.fixture(scope="session")
def _retake_sandbox_plan(pytestconfig: pytest.Config) -> Iterator[Plan]:
    with sandbox(
        *pytestconfig.getini("retake_resources"),
        outside=pytestconfig.getini("retake_outside"),
        exclude=pytestconfig.getini("retake_exclude"),
        directory=pytestconfig.rootpath,
    ) as plan:
        yield plan


@pytest.fixture
def retake_sandbox(_retake_sandbox_plan: Plan, request: pytest.FixtureRequest) -> Iterator[Plan]:
    """A sandbox of the project for `run`, `sql` and the like, which is rolled back after a test."""
    yield from _around_a_test(_retake_sandbox_plan, request)
