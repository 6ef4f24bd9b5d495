"""Running many attempts from one pushed checkpoint, on the caller's own executor."""

from __future__ import annotations

import pickle
import secrets
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from ._arguments import Pulling, RemoteName, StrPath
from ._blocking import Plan, open_plan
from ._errors import RetakeError
from ._pull import Places, locations, start_pull
from ._results import Pushed
from ._waiting import block_on

T = TypeVar("T")


@dataclass(frozen=True)
class Attempt(Generic[T]):
    """How one attempt has ended."""

    input: Any
    value: T | None = None
    """What the function has returned."""
    error: BaseException | None = None
    """What the function has raised, or why the attempt could not be run or brought back."""
    plan: Plan | None = None
    """Its work, as an open plan of this store. It is there even if the function has raised."""
    pushed: Pushed | None = None
    """Its work on the remote."""


def attempts(
    start: Pushed,
    function: Callable[[Plan, Any], T],
    inputs: int | Iterable[Any],
    *,
    executor: Executor,
    at: Places = None,
    outside: Literal["capture", "allow"] = "capture",
    home: StrPath | None = None,
) -> list[Attempt[T]]:
    """Calls `function(plan, input)` for each input, in a plan of its own that starts at `start`.

    Each worker pulls into its own store, and pushes its work, which is then pulled into this one.
    The results are in the order of the inputs. An attempt that fails does not stop the others.

    Args:
        start: What `Plan.push` has returned, for a plan of this store.
        function: It must be one that the executor can send to its workers.
        inputs: A number stands for `range(number)`.
        executor: Any executor of `concurrent.futures`, such as Dask's `client.get_executor()`.
        at: Where resources are on the workers, by their names. Directories and SQLite files need
            no entry: they get a temporary place.
        outside: Whether commands' writes outside the resources are captured, or are real. What is
            captured stays behind.
        home: The directory of retake's state here, if not the command's own.
    """
    if not isinstance(start, Pushed):
        raise TypeError("`start` must be what `Plan.push` has returned")
    # The results get their originals from this plan, so a missing one must fail before any work.
    open_plan(start.plan_id, home=home)
    batch = secrets.token_hex(3)
    pulling = Pulling(locations(at), [], start.checkpoint_id, None, False, outside)
    given = list(range(inputs) if isinstance(inputs, int) else inputs)
    names: dict[Future[Attempt[T]], str] = {}
    try:
        for number, value in enumerate(given):
            name = f"attempt-{batch}-{number}"
            names[executor.submit(_work, start, replace(pulling, name=name), function, value)] = (
                name
            )
        ended = {
            future: _bring_back(future, replace(start, plan_id=names[future]), outside, home)
            for future in as_completed(names)
        }
    finally:
        for future in names:
            future.cancel()
    return [replace(ended[future], input=value) for future, value in zip(names, given, strict=True)]


def _pull(pushed: Pushed, pulling: Pulling, home: StrPath | None) -> Plan:
    remote = RemoteName(pushed.remote, pushed.key_file, pushed.encrypt)
    return Plan._around(block_on(start_pull(pushed.plan_id, remote, pulling, home)))


def _work(
    start: Pushed, pulling: Pulling, function: Callable[[Plan, Any], T], input: Any
) -> Attempt[T]:
    """Runs on a worker. If the push fails, the plan stays there, since it has the only copy."""
    with tempfile.TemporaryDirectory(prefix="retake-attempt-") as scratch:
        plan = _pull(start, replace(pulling, below=Path(scratch)), None)
        attempt: Attempt[T]
        try:
            attempt = Attempt(None, value=function(plan, input))
        except Exception as error:
            attempt = Attempt(None, error=_portable(error))
        plan.kill()
        try:
            pushed = plan.push(start.remote, key_file=start.key_file, encrypt=start.encrypt)
        except RetakeError as error:
            error.hint += f" The work is still in the worker's store, as plan {plan.id}."
            return replace(attempt, error=error)
        plan.purge()
    return replace(attempt, pushed=pushed)


def _portable(error: Exception) -> Exception:
    """An exception that cannot be unpickled would break a whole process pool."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(repr(error))
    return error


def _bring_back(
    future: Future[Attempt[T]], by_name: Pushed, outside: str, home: StrPath | None
) -> Attempt[T]:
    """`by_name` leads to work that was pushed although the worker's answer is lost."""
    attempt: Attempt[T]
    try:
        attempt = future.result()
    except Exception as error:
        attempt = Attempt(None, error=error)
    try:
        plan = _pull(attempt.pushed or by_name, Pulling([], [], None, None, False, outside), home)
    except RetakeError as error:
        return replace(attempt, error=error if attempt.pushed else attempt.error)
    return replace(attempt, plan=plan)
