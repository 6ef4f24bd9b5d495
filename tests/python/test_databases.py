"""SQL, and databases that this very process has open."""

import sqlite3
from contextlib import closing

import psycopg
import pytest
from support import python

import retake


@pytest.fixture
def sqlite(project):
    with closing(sqlite3.connect("db.sqlite3")) as connection:
        connection.executescript(
            "CREATE TABLE t (id integer PRIMARY KEY, v); INSERT INTO t VALUES (1, 'a')"
        )
    return project / "db.sqlite3"


def test_values_go_in_and_out_as_they_are(sqlite):
    values = (None, -(2**63), 0.5, float("inf"), "naïve'; --", b"\0\xff")
    with retake.sandbox(sqlite) as plan:
        assert plan.sql("SELECT ?1, ?2, ?3, ?4, ?5, ?6", values).rows == [values]
        first, second = plan.sql_script("DELETE FROM t; SELECT count(*) AS n FROM t")
        assert (first.rows_affected, second.columns, second.rows) == (1, ["n"], [(0,)])
        with pytest.raises(TypeError, match="cannot be a set"):
            plan.sql("SELECT ?1", [set()])
        with pytest.raises(retake.DatabaseError, match="no such table"):
            plan.sql("SELECT * FROM missing")


def test_rows_are_diffed_and_taken_back_singly(sqlite):
    with retake.sandbox(".", sqlite) as plan:
        plan.sql_script("INSERT INTO t VALUES (2, 'b'); UPDATE t SET v = 'c' WHERE id = 1")
        step = plan.checkpoint()
        (table,) = plan.diff(steps=step, patches=True).changes
        assert (table.path, table.rows) == ("t", retake.RowCounts(added=1, changed=1, deleted=0))
        plan.revert(step, parts=[row for row in table.changed_rows if row.old])
        plan.apply()
    with closing(sqlite3.connect(sqlite)) as connection:
        assert connection.execute("SELECT * FROM t").fetchall() == [(1, "a"), (2, "b")]


def test_a_transaction_outlasts_its_process(sqlite):
    python(
        "import retake\n"
        "plan = retake.sandbox('db.sqlite3', name='t', strategy='transaction_rollback')\n"
        "plan.sql('DELETE FROM t')"
    )
    assert retake.open_plan("t").sql("SELECT * FROM t").rows == []


def test_reading_a_database_does_not_release_the_locks_of_this_process(sqlite):
    write = """
import sqlite3
try:
    sqlite3.connect('db.sqlite3', timeout=0).execute('BEGIN IMMEDIATE')
except sqlite3.OperationalError as error:
    print(error)
"""
    with closing(sqlite3.connect(sqlite)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        with retake.sandbox("."), retake.sandbox(sqlite):
            assert python(write) == "database is locked\n"


def test_the_log_of_a_database_that_this_process_has_open_is_left_to_it(sqlite):
    with closing(sqlite3.connect(sqlite, isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; INSERT INTO t VALUES (2, 'b')")
        plan = retake.sandbox(".", sqlite, in_place=True)
        connection.execute("INSERT INTO t VALUES (3, 'c')")
        plan.rollback("base")
        connection.execute("INSERT INTO t VALUES (4, 'd')")
        read = "import sqlite3; print(*sqlite3.connect('db.sqlite3').execute('SELECT id FROM t'))"
        assert python(read) == "(1,) (2,) (4,)\n"


@pytest.mark.needs_server
def test_postgres(postgres):
    def rows():
        with psycopg.connect(postgres) as connection:
            return connection.execute("SELECT * FROM t ORDER BY 1").fetchall()

    with psycopg.connect(postgres) as connection:
        connection.execute("CREATE TABLE t (id int PRIMARY KEY, b bool)")
    with retake.sandbox(".", postgres) as plan:
        assert plan.sql("INSERT INTO t VALUES ($1, $2) RETURNING *", [1, True]).rows == [(1, True)]
        done = plan.run(["psql", postgres, "-c", "INSERT INTO t VALUES (2, false)"], check=True)
        assert done.changes[0].rows.added == 1
        assert rows() == []
        with psycopg.connect(postgres) as connection:
            connection.execute("INSERT INTO t VALUES (2, true)")
        with pytest.raises(retake.ConflictError) as raised:
            plan.apply()
        (conflict,) = raised.value.conflicts
        assert "2" in conflict.row
        plan.update(answers={conflict: "sandbox"})
        plan.apply()
    assert rows() == [(1, True), (2, False)]


@pytest.mark.needs_server
def test_an_update_lets_a_migration_keep_the_rows_that_were_written_meanwhile(postgres):
    with psycopg.connect(postgres) as connection:
        connection.execute("CREATE TABLE t (id int PRIMARY KEY)")
    with retake.sandbox(postgres) as plan:
        plan.sql("CREATE TABLE u AS SELECT 2")
        with psycopg.connect(postgres) as connection:
            connection.execute("INSERT INTO t VALUES (1)")
        plan.update()
        plan.apply()
    with psycopg.connect(postgres) as connection:
        assert connection.execute("SELECT * FROM t, u").fetchall() == [(1, 2)]
