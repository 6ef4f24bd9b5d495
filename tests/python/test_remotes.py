"""Push, pull, and attempts on executors whose workers have stores of their own."""

import asyncio
import pickle
import sqlite3
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from support import IS_ROOT, TOOLS, changed, command, require, require_program

import retake


@pytest.fixture
def remote(tmp_path, monkeypatch):
    monkeypatch.setenv("RETAKE_REMOTE_PASSWORD", "sesame")
    return f"file://{tmp_path}/remote"


def test_a_pushed_checkpoint_is_a_small_handle_without_the_password(plan, remote, tmp_path):
    plan.write_text("app.py", "two\n")
    saved = pickle.dumps(plan.push(remote))
    assert len(saved) < 500
    assert b"sesame" not in saved
    plan.write_text("app.py", "three\n")
    plan.push(remote)

    with retake.pull(pickle.loads(saved), at=tmp_path / "there", home=tmp_path / "b") as pulled:
        assert pulled.read_text("app.py") == "two\n"
        assert (tmp_path / "there/app.py").read_text() == "one\n"
    with retake.pull(plan.id, remote, name="latest") as pulled:
        assert pulled.read_text("app.py") == "three\n"


def test_asyncio_pushes_and_pulls_with_a_key_file(tmp_path):
    (tmp_path / "key").write_text("sesame\n")

    async def go():
        async with retake.aio.sandbox(".") as plan:
            pushed = await plan.push(f"file://{tmp_path}/remote", key_file=tmp_path / "key")
            async with retake.aio.pull(pushed) as pulled:
                assert await pulled.read_text("app.py") == "one\n"
            with pytest.raises(retake.DeniedError, match="no password"):
                await retake.aio.pull(plan.id, pushed.remote)

    asyncio.run(go())


def test_a_push_needs_a_password_or_an_explicit_choice(plan, tmp_path):
    with pytest.raises(retake.InvalidInputError, match="there is no password"):
        plan.push(f"file://{tmp_path}/remote")
    with pytest.raises(ValueError, match="either"):
        plan.push(f"file://{tmp_path}/remote", key_file="key", encrypt=False)
    assert not plan.push(f"file://{tmp_path}/remote", encrypt=False).encrypt


def edit(plan, word):
    plan.write_text("app.py", f"{word}\n")
    if word == "broken":
        raise RuntimeError("it broke")
    return len(word)


def test_attempts_come_back_in_order_and_one_may_fail(project, remote):
    start = retake.project().push(remote)
    (project / "later.txt").write_text("later\n")
    retake.project().push(remote)
    with ThreadPoolExecutor(3) as executor:
        found = retake.attempts(start, edit, ["a", "broken", "ccc"], executor=executor)

    assert [(it.input, it.value) for it in found] == [("a", 1), ("broken", None), ("ccc", 3)]
    assert [str(it.error) for it in found] == ["None", "it broke", "None"]
    assert found[1].plan.read_text("app.py") == "broken\n"
    assert changed(found[2].plan.diff()) == [("modified", "app.py")]
    assert (project / "app.py").read_text() == "one\n"
    found[2].plan.apply()
    assert sorted(it.read_text() for it in project.iterdir()) == ["ccc\n", "later\n"]
    assert len(retake.plans()) == 4


class Odd(Exception):
    def __init__(self, first, second):
        super().__init__(first)


def answer_badly(plan, raises):
    plan.write_text("app.py", "two\n")
    if raises:
        raise Odd(1, 2)
    return lambda: None


def test_work_comes_back_even_if_its_answer_cannot(plan, remote):
    with ProcessPoolExecutor(1) as executor:
        found = retake.attempts(plan.push(remote), answer_badly, [True, False], executor=executor)
    assert str(found[0].error) == "Odd(1)"
    assert "pickle" in str(found[1].error)
    assert [it.plan.read_text("app.py") for it in found] == ["two\n"] * 2


def test_attempts_need_the_plan_before_they_start(plan, remote, tmp_path):
    start = plan.push(remote)
    with ThreadPoolExecutor(1) as executor, pytest.raises(retake.NotFoundError):
        retake.attempts(start, edit, 1, executor=executor, home=tmp_path / "b")
    assert len(command("remote", "list", remote)["plans"]) == 1


ON_DASK = """
import os, sys, retake
from distributed import Client, Nanny, Scheduler, SpecCluster

def attempt(plan, number):
    plan.sql("UPDATE item SET score = ?1 WHERE id = 1", [number], resource="app.db")
    done = plan.run(["sh", "-c", f"echo {number} >> app.py; cat app.py"])
    return os.environ["RETAKE_HOME"], done.stdout

def main(root):
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    workers = {
        name: {"cls": Nanny, "options": {"nthreads": 2, "env": {"RETAKE_HOME": f"{root}/{name}"}}}
        for name in ["worker-1", "worker-2"]
    }
    scheduler = {"cls": Scheduler, "options": private}
    with SpecCluster(workers, scheduler) as cluster, Client(cluster) as client:
        client.wait_for_workers(2)
        plan = retake.sandbox(".", "app.db")
        start = plan.push("s3://work/experiment")
        found = retake.attempts(start, attempt, 6, executor=client.get_executor(pure=False))
    assert [it.error for it in found] == [None] * 6, found
    assert {it.value[0] for it in found} == {f"{root}/{name}" for name in workers}
    assert [it.value[1] for it in found] == [f"one\\n{number}\\n" for number in range(6)]
    first, last = found[0].plan, found[5].plan
    between = last.diff(first.get_checkpoint("@"), last.get_checkpoint("@"))
    assert sorted(change.path for change in between.changes) == ["app.py", "item"]
    last.apply()

if __name__ == "__main__":
    main(sys.argv[1])
"""

# Everything runs in a network that has only loopback, and ends with the first process there.
IN_NETWORK = """
busybox ip link set lo up
export MINIO_ROOT_USER=tester MINIO_ROOT_PASSWORD=made-up-secret MINIO_UPDATE=off MINIO_BROWSER=off
export AWS_ACCESS_KEY_ID=tester AWS_SECRET_ACCESS_KEY=made-up-secret
export AWS_ENDPOINT_URL=http://127.0.0.1:9000 MINIO_CI_CD=on
mkdir -p "$2/minio/work"
"$0" server --quiet --address 127.0.0.1:9000 "$2/minio" >/dev/null 2>&1 &
"$1" "$2/on_dask.py" "$2"
"""


def test_attempts_on_a_dask_cluster_whose_workers_have_their_own_stores(project, remote, tmp_path):
    require(IS_ROOT, "root, for a network of its own")
    require((TOOLS / "minio/installed").exists(), "`minio`, from `.ci/install-tools`")
    require_program("busybox")
    with closing(sqlite3.connect("app.db")) as database:
        database.executescript("CREATE TABLE item (id, score); INSERT INTO item VALUES (1, -1)")
    (tmp_path / "on_dask.py").write_text(ON_DASK)
    apart = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    words = [TOOLS / "minio/bin/minio", sys.executable, tmp_path]
    subprocess.run([*apart, "sh", "-ec", IN_NETWORK, *words], check=True, timeout=300)

    assert (project / "app.py").read_text() == "one\n5\n"
    with closing(sqlite3.connect("app.db")) as database:
        assert database.execute("SELECT score FROM item").fetchall() == [(5,)]
    assert retake.plans(home=tmp_path / "worker-1") == []


def add_row(plan, number):
    plan.sql("INSERT INTO item VALUES ($1::int8)", [number])


def test_attempts_share_a_database_that_the_first_of_them_makes(postgres, remote, tmp_path):
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("CREATE TABLE item (id int PRIMARY KEY)")
    plan = retake.sandbox(postgres, home=tmp_path / "a")
    start = plan.push(remote)
    with ThreadPoolExecutor(2) as executor:
        options = {"executor": executor, "home": tmp_path / "a"}
        (unplaced,) = retake.attempts(start, add_row, 1, **options)
        found = retake.attempts(start, add_row, 2, at=f"{postgres}_there", **options)
    assert isinstance(unplaced.error, retake.InvalidInputError)
    for attempt in found:
        assert attempt.error is None
        attempt.plan.apply()
    plan.discard()
    with psycopg.connect(postgres) as connection:
        assert connection.execute("SELECT id FROM item ORDER BY 1").fetchall() == [(0,), (1,)]
