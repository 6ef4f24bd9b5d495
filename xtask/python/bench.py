"""The Python side of `cargo xtask bench python`. Each task prints one figure."""

from __future__ import annotations

import asyncio
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import retake

ROUNDS = 100
PLANS = 64
READ = ["true"]
EDIT = ["sh", "-c", "echo $$ >> 1/1"]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median(work: Callable[[], object]) -> float:
    return statistics.median(seconds(work) for _ in range(ROUNDS))


def plain(command: list[str], directory: str) -> Callable[[], object]:
    return lambda: subprocess.run(command, cwd=directory, capture_output=True, check=True)


def git_status() -> float:
    """Three runs of `git status`."""
    return 3 * median(plain(["git", "status"], "project"))


def added(command: list[str], capture: bool) -> float:
    """What a command takes in a plan, beyond what it takes by `subprocess.run`."""
    with retake.sandbox("project", outside="capture" if capture else "allow") as plan:
        in_plan = median(lambda: plan.run(command, check=True))
        assert len(plan.checkpoints()) == ROUNDS + 1
    return in_plan - median(plain(command, "copy"))


def memory_of(process: Path) -> int:
    """Its proportional share of memory in bytes, with that of the retakes that it has started."""
    try:
        lines = (process / "smaps_rollup").read_text().splitlines()
        lists = [path.read_text() for path in process.glob("task/*/children")]
        children = [Path("/proc", child) for text in lists for child in text.split()]
    except OSError:
        return 0  # It has ended.
    own = sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
    return own + sum(memory_of(child) for child in children)


async def many_plans() -> float:
    """The peak memory of this process and all that it starts, while every plan runs a command."""
    all_running = asyncio.Event()
    running = 0

    async def attempt(number: int) -> None:
        nonlocal running
        async with retake.aio.sandbox("project") as plan:
            await plan.run(EDIT, check=True)
            async with plan.spawn(f"cat > {number}.txt", interactive=True) as command:
                running += 1
                if running == PLANS:
                    asyncio.get_running_loop().call_later(1, all_running.set)
                await all_running.wait()
                await command.wait()
            assert [change.path for change in (await plan.diff()).changes] == sorted(
                ["1/1", f"{number}.txt"], key=lambda path: path.split("/")
            )

    attempts = asyncio.gather(*(attempt(number) for number in range(PLANS)))
    peak = 0
    while not attempts.done():
        peak = max(peak, memory_of(Path("/proc/self")))
        await asyncio.wait([attempts], timeout=0.1)
    await attempts
    return peak


TASKS: dict[str, Callable[[], float]] = {
    "git-status": git_status,
    "read": lambda: added(READ, capture=True),
    "edit": lambda: added(EDIT, capture=True),
    "edit-uncaptured": lambda: added(EDIT, capture=False),
    "many-plans": lambda: asyncio.run(many_plans()),
}

if __name__ == "__main__":
    print(TASKS[sys.argv[1]]())
