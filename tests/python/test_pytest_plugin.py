"""The fixtures, in a pytest of their own."""

import re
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


@pytest.mark.parametrize(
    "ending",
    [
        "os._exit(1)",
        "retake_project.rollback = lambda *_, **__: signal.default_int_handler(2, None)",
    ],
)
def test_a_run_that_did_not_roll_back_is_named_with_the_way_back(project, ending):
    own = retake.project()
    (project / "test_it.py").write_text(f"""
import os, signal

def test_dies(retake_project):
    retake_project.run(["rm", "app.py"])
    {ending}
""")
    run_pytest()
    assert retake.project().id == own.id
    diff, rollback, apply = re.findall(r"`retake (plan .*?)`", run_pytest())[:3]
    assert "-one" in sh(f"{COMMAND} {diff}")
    sh(f"{COMMAND} {rollback} && {COMMAND} {apply}")
    assert (project / "app.py").read_text() == "one\n"


def test_a_rollback_that_fails_stops_the_run_and_says_what_to_do(project):
    sqlite3.connect("db").execute("CREATE TABLE t (a)").connection.close()
    before = (project / "db").read_bytes()
    (project / "test_it.py").write_text("""
import sqlite3, pytest

connection = sqlite3.connect("db", isolation_level=None)

@pytest.mark.parametrize("number", range(2))
def test_writes(retake_project, number):
    connection.execute("INSERT INTO t VALUES (1)")
""")
    printed = run_pytest()
    assert "1 passed, 1 error" in printed
    assert "must be among the `retake_resources`" in printed
    for words in re.findall(r"`retake (plan .*?)`", printed)[-2:]:
        sh(f"{COMMAND} {words}")
    assert (project / "db").read_bytes() == before
    assert [info.status for info in retake.plans()] == ["applied"]


def test_retention_spares_the_state_that_a_test_has_started_from(project):
    (project / "retake.toml").write_text("[retention]\ncheckpoints = 2\n")
    (project / "test_it.py").write_text("""
import pathlib, retake

def test_first(retake_project):
    pass

def test_between():
    pathlib.Path("app.py").write_text("edited")

def test_busy(retake_project):
    for number in range(6):
        retake_project.run(f"echo {number} > app.py")
    retake.gc()
""")
    assert "3 passed in" in run_pytest()
    assert (project / "app.py").read_text() == "edited"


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
