"""The fixtures, in a pytest of their own."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest
from support import COMMAND, sh

import retake

PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "retake.pytest_plugin"]


@pytest.fixture(autouse=True)
def _only_our_plugin(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def run_pytest(*arguments):
    return subprocess.run([*PYTEST, *arguments], text=True, capture_output=True).stdout


def test_each_test_finds_the_files_and_a_database_that_stays_open_as_they_were(project):
    with closing(sqlite3.connect("db")) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (a)")
    (project / "pytest.ini").write_text("[pytest]\nretake_resources =\n  .\n  db\n")
    (project / "test_it.py").write_text("""
import pathlib, sqlite3, pytest

connection = sqlite3.connect("db", isolation_level=None)

@pytest.mark.parametrize("number", range(3))
def test_writes(retake_project, number):
    assert connection.execute("SELECT * FROM t").fetchall() == []
    assert pathlib.Path("app.py").read_text() == "one\\n"
    connection.executescript("INSERT INTO t VALUES (1); CREATE TABLE u (b)")
    pathlib.Path("app.py").unlink()
    assert number != 1

def test_without_the_fixture():
    pathlib.Path("edited between tests").touch()

def test_last(retake_project):
    pathlib.Path("made").touch()
""")
    sh(f"{' '.join(PYTEST)} -v > 'the [log]' || true")
    log = (project / "the [log]").read_text()
    assert "test_it.py .F..." in log
    assert "1 failed, 4 passed" in log
    assert (project / "app.py").read_text() == "one\n"
    assert (project / "edited between tests").exists()
    assert not (project / "made").exists()
    assert [info.status for info in retake.plans()] == ["applied"]


def test_postgres_is_rolled_back_though_a_test_leaves_its_connection_open(project, postgres):
    with psycopg.connect(postgres) as connection:
        connection.execute("CREATE TABLE t (a serial)")
    (project / "retake.toml").write_text(
        f'[[resource]]\nlocation = "."\n[[resource]]\nlocation = "{postgres}"\n'
    )
    (project / "test_it.py").write_text(f"""
import psycopg, pytest

left_open = []

@pytest.mark.parametrize("statement", ["SELECT 1", "CREATE TABLE u ()", "CREATE TABLE u ()"])
def test_writes(retake_project, statement):
    left_open.append(psycopg.connect({postgres!r}, autocommit=True))
    assert left_open[-1].execute("INSERT INTO t DEFAULT VALUES RETURNING a").fetchall() == [(1,)]
    left_open[-1].execute(statement)
""")
    assert "3 passed" in run_pytest()


def test_a_run_that_was_killed_is_named_with_the_way_back(project):
    (project / "test_it.py").write_text("""
import os

def test_dies(retake_project):
    os.remove("app.py")
    os._exit(1)
""")
    run_pytest()
    printed = run_pytest()
    name = retake.plans()[0].name
    for words in (f"plan rollback {name} @", f"plan apply {name}"):
        assert f"`retake {words}`" in printed
        sh(f"{COMMAND} {words}")
    assert (project / "app.py").read_text() == "one\n"


def test_workers_get_sandboxes_and_are_refused_the_real_project(project):
    (project / "test_it.py").write_text("""
import pytest

@pytest.mark.parametrize("number", range(4))
def test_sandbox(retake_sandbox, number):
    retake_sandbox.run("rm app.py && mkdir ~/made", check=True)

def test_project(retake_project):
    pass
""")
    printed = run_pytest("-p", "xdist.plugin", "-n", "2")
    assert "4 passed, 1 error" in printed
    assert "would undo other workers' tests" in printed
    assert (project / "app.py").exists()
