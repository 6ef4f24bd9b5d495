"""Every test has a home, a store and a project of its own, and starts in that project."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest
from support import IS_ROOT, require, require_program, sh

import retake


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and "CI" in os.environ:
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    # Some tests run pytest, which must not take itself for one of this run's workers.
    inherited = ("RETAKE_", "XDG_", "PG", "PYTEST_XDIST_")
    for name in list(os.environ):
        if name.startswith(inherited) and not name.startswith("RETAKE_TEST_"):
            monkeypatch.delenv(name)
    project = tmp_path / "project"
    project.mkdir()
    (tmp_path / "home").mkdir()
    (project / "app.py").write_text("one\n")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RETAKE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(project)
    yield project
    if (tmp_path / "state/catalog.db").exists():
        for info in reversed(retake.plans(home=tmp_path / "state")):
            plan = retake.Plan(info.id, home=tmp_path / "state")
            plan.kill()
            plan.purge()
    shutil.rmtree(tmp_path)


@pytest.fixture
def plan():
    with retake.sandbox(".") as plan:
        yield plan


@pytest.fixture
def checkout(project):
    require_program("git")
    sh("git config --global user.name Test; git config --global user.email test@example.com")
    sh("git init -q; git add .; git commit -qm start")
    return project


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def postgres_server():
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    require(programs, "a PostgreSQL server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:
        options = {"cwd": directory, "check": True, "stdout": subprocess.DEVNULL}
        if IS_ROOT:
            shutil.chown(directory, "postgres")
            options["user"] = "postgres"
        control = [programs[-1] / "pg_ctl", "-D", "data", "-l", "log", "-w"]
        subprocess.run([programs[-1] / "initdb", "-NA", "trust", "-U", "app", "data"], **options)
        subprocess.run([*control, "-o", f"-F -p {port} -k {directory}", "start"], **options)
        yield f"postgres://app@127.0.0.1:{port}"
        subprocess.run([*control, "-m", "immediate", "stop"], **options)


@pytest.fixture
def postgres(postgres_server):
    """The URL of a new database."""
    name = f"shop_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"
