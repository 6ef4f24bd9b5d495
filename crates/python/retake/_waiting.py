"""Waiting for a native call: on an event loop, or by blocking.

Every operation is written once, as a coroutine. `block_on` runs one without an event loop, and
`wait` then blocks instead of suspending it.
"""

from __future__ import annotations

import asyncio
import contextlib
import enum
import itertools
import logging
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from ._errors import error_from
from ._loader import native
from ._results import Progress

if TYPE_CHECKING:
    from ._native import Call

T = TypeVar("T")

logger = logging.getLogger("retake")

# How soon Ctrl-C is noticed, and how often notices and progress are passed on.
_TICK_SECONDS = 0.05

_is_blocking: ContextVar[bool] = ContextVar("retake_is_blocking", default=False)
_on_progress: Callable[[Progress], object] | None = None


class OnCancel(enum.Enum):
    """What becomes of a call when its task is cancelled, or at Ctrl-C."""

    STOP = enum.auto()
    """It is stopped, and the caller waits while it tidies up."""
    FINISH = enum.auto()
    """The caller waits for its end."""
    LEAVE = enum.auto()
    """It goes on, and the caller does not wait."""


def on_progress(callback: Callable[[Progress], object] | None) -> None:
    """Has `callback` told of long work as it goes on, from whichever thread waits for it."""
    global _on_progress
    _on_progress = callback


def block_on(operation: Coroutine[Any, Any, T]) -> T:
    """Runs one of this package's coroutines to its end, on this thread."""
    token = _is_blocking.set(True)
    try:
        operation.send(None)
    except StopIteration as end:
        value: T = end.value
        return value
    finally:
        _is_blocking.reset(token)
    raise RuntimeError("a blocking operation of retake's has tried to suspend")


async def wait(
    call: Call,
    on_cancel: OnCancel = OnCancel.STOP,
    undo: Callable[[Any], Awaitable[object]] | None = None,
) -> Any:
    """The result of `call`. If it succeeds though the caller has given up, `undo` gets that."""
    pause = _Pause(call)
    try:
        while not await pause.has_ended():
            _pass_on_events()
        _pass_on_events()
    except GeneratorExit:
        # The task is being destroyed, and can wait no more.
        if on_cancel is OnCancel.STOP:
            call.cancel()
        raise
    except BaseException:
        if on_cancel is not OnCancel.LEAVE:
            if on_cancel is OnCancel.STOP:
                call.cancel()
            await pause.outlast_cancellation()
            has_succeeded, value = call.outcome()
            if has_succeeded and undo is not None:
                await undo(value)
        raise
    has_succeeded, value = call.outcome()
    if not has_succeeded:
        raise error_from(value)
    return value


def _pass_on_events() -> None:
    for notice in native.take_notices():
        logger.warning("%s", notice)
    for phase, (entries, size) in native.take_progress().items():
        if _on_progress is not None:
            _on_progress(Progress(phase, entries, size))


class _Pause:
    """Waits for one call, a tick at a time."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._ended: asyncio.Future[None] | None = None

    async def has_ended(self) -> bool:
        if _is_blocking.get():
            return self._call.wait(_TICK_SECONDS)
        if self._ended is None:
            self._ended = _announcer.watch(self._call)
        await asyncio.wait([self._ended], timeout=_TICK_SECONDS)
        return self._ended.done()

    async def outlast_cancellation(self) -> None:
        """Waits for the end. Only a second Ctrl-C cuts that short."""
        while True:
            # anyio cancels a task again and again, until it has left its scope.
            with contextlib.suppress(asyncio.CancelledError):
                if self._call.wait(0) or await self.has_ended():
                    return


class _Announcer:
    """A thread that tells event loops which calls have ended. retake's own run no Python."""

    def __init__(self) -> None:
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._futures: dict[int, asyncio.Future[None]] = {}
        self._tokens = itertools.count()
        self._lock = threading.Lock()
        self._is_running = False

    def watch(self, call: Call) -> asyncio.Future[None]:
        future = asyncio.get_running_loop().create_future()
        with self._lock:
            if not self._is_running:
                threading.Thread(target=self._run, name="retake-announcer", daemon=True).start()
                self._is_running = True
            token = next(self._tokens)
            self._futures[token] = future
        call.announce(token)
        return future

    def _run(self) -> None:
        while (token := native.next_announced()) is not None:
            future = self._futures.pop(token)
            # A loop that is closed has nobody left to tell.
            with contextlib.suppress(RuntimeError):
                future.get_loop().call_soon_threadsafe(future.set_result, None)


_announcer = _Announcer()
