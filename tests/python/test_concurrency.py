"""Threads, asyncio, Ctrl-C and forks."""

import asyncio
import fcntl
import os
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import anyio
import pytest
from support import changed, is_running, python, wait_until

import retake

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def waits_for(name):
    return f"until [ -e {name} ]; do sleep 0.02; done"


async def first_line(plan, path):
    await plan.run(f"until [ -s {path} ]; do sleep 0.02; done", timeout=60)
    return (await plan.read_text(path)).strip()


@contextmanager
def kept_busy(plan):
    """Holds the plan's lock, as another retake would."""
    with open(plan.home / f"locks/plan-{plan.id}", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def test_threads_work_at_once(plan):
    def attempt(number):
        with plan.fork() as fork:
            fork.write_text(str(number), "")
            together.wait(timeout=120)
            return changed(fork.diff())

    together = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        waiting = pool.submit(plan.run, waits_for("go"), timeout=60)
        wait_until(lambda: plan.processes().processes)
        with ThreadPoolExecutor(8) as others:
            assert list(others.map(attempt, range(8))) == [[("added", str(n))] for n in range(8)]
        plan.write_text("go", "")
        assert waiting.result().exit_code == 0


def test_the_blocking_interface_works_inside_a_running_loop(plan):
    async def notebook_cell():
        return plan.run("echo a").stdout + (await plan.aio.run("echo b")).stdout

    assert asyncio.run(notebook_cell()) == "a\nb\n"


@pytest.mark.anyio
async def test_many_commands_run_at_once_from_asyncio(tmp_path):
    meeting = tmp_path / "meeting"
    meeting.mkdir()
    script = (
        f"touch {meeting}/$RETAKE_PLAN; until [ $(ls {meeting} | wc -l) = 64 ]; do sleep 1; done"
    )

    async def attempt(number):
        async with retake.aio.sandbox(".") as plan:
            return changed(await plan.run(f"{script}; touch {number}", timeout=200))

    results = await asyncio.gather(*map(attempt, range(64)))
    assert results == [[("added", str(number))] for number in range(64)]


@pytest.mark.anyio
async def test_output_is_streamed_to_asyncio_and_a_wait_can_be_given_up(plan):
    async with plan.aio.spawn(f"echo a; {waits_for('go')}; echo b") as running:
        assert (await anext(running)).data == "a\n"
        for wait in (anext(running), running.wait()):
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(wait, 0.1)
        await plan.aio.write_text("go", "")
        assert [output.data async for output in running] == ["b\n"]


@pytest.mark.anyio
async def test_polling_a_quiet_command_takes_no_thread_for_each_try(plan):
    async with plan.aio.spawn(["sleep", "600"]) as running:
        threads = len(os.listdir("/proc/self/task"))
        for _ in range(50):
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(anext(running), 0.002)
        assert len(os.listdir("/proc/self/task")) < threads + 25


@pytest.mark.anyio
async def test_cancelling_a_command_ends_it_alone_and_saves_its_work(plan):
    plan = plan.aio
    other = asyncio.create_task(plan.run(waits_for("go")))
    cancelled = asyncio.create_task(plan.run("sleep 600 & echo $! > pid; wait"))
    pid = await first_line(plan, "pid")
    cancelled.cancel()
    with pytest.raises(asyncio.CancelledError):
        await cancelled
    assert (await plan.get_checkpoint("@")).exit_code == 137
    wait_until(lambda: not is_running(pid))
    await plan.write_text("go", "")
    assert (await other).exit_code == 0


@pytest.mark.anyio
async def test_a_cancelled_block_still_discards():
    with anyio.CancelScope() as scope:
        async with retake.aio.sandbox(".") as plan:
            scope.cancel()
            await plan.run(["sleep", "600"])
    assert scope.cancelled_caught
    assert (await plan.info()).status == "discarded"


@pytest.mark.anyio
async def test_a_plan_whose_making_is_cancelled_is_not_left_behind():
    for delay in (0, 0.002, 0.01, 0.03, 0.1):
        making = asyncio.create_task(retake.aio.sandbox("."))
        await asyncio.sleep(delay)
        if making.cancel():
            with pytest.raises(asyncio.CancelledError):
                await making
        else:
            await making.result().purge()
        assert await retake.aio.plans() == []


@pytest.mark.anyio
async def test_a_cancelled_apply_is_whole_or_nothing(plan, project):
    plan.run("mkdir many; cd many; for n in $(seq 1500); do echo $n > $n; done")
    delay = 0.001
    while plan.info().status == "active":
        assert not (project / "many").exists()
        applying = asyncio.create_task(plan.aio.apply())
        await asyncio.sleep(delay)
        applying.cancel()
        await asyncio.wait([applying])
        assert applying.cancelled() or applying.result().status == "applied"
        delay *= 2
    assert len(list((project / "many").iterdir())) == 1500


@pytest.mark.anyio
async def test_a_wait_for_a_lock_and_a_statement_are_cancelled(project):
    sqlite3.connect("db").execute("CREATE TABLE t (a)").connection.close()
    async with retake.aio.sandbox("db") as plan:
        with kept_busy(plan):
            waiting = asyncio.create_task(plan.checkpoint("never"))
            await asyncio.sleep(0.2)
            waiting.cancel()
            # If it went on waiting, it would now get the lock.
            await asyncio.sleep(2)
        await asyncio.wait([waiting])
        assert [it.label for it in await plan.checkpoints()] == [None]
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(plan.sql_script(f"{ENDLESS}; INSERT INTO t VALUES (1)"), 0.5)
        assert (await plan.sql("SELECT * FROM t")).rows == []


@pytest.mark.parametrize(
    "work",
    [
        "plan.run(script)",
        "asyncio.run(plan.aio.run(script))",
    ],
)
def test_ctrl_c_stops_the_main_threads_command_alone(plan, work):
    program = f"""
import asyncio, concurrent.futures, signal, retake
signal.signal(signal.SIGINT, signal.default_int_handler)
plan = retake.open_plan({plan.id!r})
other = concurrent.futures.ThreadPoolExecutor().submit(plan.run, {waits_for("go")!r})
script = "sleep 600 & echo $! > pid; wait"
try:
    {work}
except KeyboardInterrupt:
    print(plan.get_checkpoint("@").exit_code)
plan.write_text("go", "")
print(other.result().exit_code)
"""
    words = [sys.executable, "-c", program]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as child:
        pid = asyncio.run(first_line(plan.aio, "pid"))
        os.killpg(child.pid, signal.SIGINT)
        assert child.communicate(timeout=60)[0] == "137\n0\n"
    assert not is_running(pid)


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_it_works_in_other_processes(project, tmp_path, method):
    (tmp_path / "main.py").write_text("""
import asyncio, multiprocessing, sys, retake
from concurrent.futures import ProcessPoolExecutor

def attempt(plan, depth):
    asyncio.run(plan.aio.run(["mktemp", "XXXXXX"]))
    if depth:
        context = multiprocessing.get_context(sys.argv[1])
        with ProcessPoolExecutor(2, context) as pool:
            list(pool.map(attempt, [plan] * 2, [depth - 1] * 2))

if __name__ == "__main__":
    with retake.sandbox(".") as plan, plan.spawn(["sleep", "600"]):
        attempt(plan, 2)
        print(len(plan.diff().changes), retake.verify().ok)
""")
    printed = subprocess.check_output([sys.executable, tmp_path / "main.py", method], timeout=200)
    assert printed == b"7 True\n"


def test_a_forked_process_leaves_its_parents_plan_and_command_alone():
    script = """
import os, retake
with retake.sandbox(".") as plan, plan.spawn(["cat"], interactive=True) as running:
    if os.fork() == 0:
        try:
            running.wait()
        except retake.UnsupportedError as error:
            print(error.message)
        raise SystemExit
    os.wait()
    running.write("alive")
    print(running.wait().stdout, plan.info().status)
"""
    assert python(script) == (
        "a running command stays with the process that has started it\nalive active\n"
    )
