"""A command that is running in a plan."""

from __future__ import annotations

import codecs
import os
from collections import deque
from typing import TYPE_CHECKING, Any, AnyStr, Generic, Literal

from ._decode import decode
from ._errors import CommandError, UnsupportedError
from ._results import Finished, Output
from ._waiting import OnCancel, wait

if TYPE_CHECKING:
    from ._native import Call, Process

_STREAMS: tuple[Literal["stdout", "stderr"], ...] = ("stdout", "stderr")


def as_bytes(data: str | bytes) -> bytes:
    """Text in UTF-8. What was not UTF-8 in a path or a patch gets its bytes back."""
    return (
        data.encode(errors="surrogateescape") if isinstance(data, str) else bytes(memoryview(data))
    )


class Running(Generic[AnyStr]):
    """A started command. Iterate over it for its output, as that comes.

    Leaving a `with` block kills it, if it still runs.
    """

    def __init__(self, process: Process, *, text: bool, checked: str | None = None) -> None:
        self._own_process = process
        self._pid = os.getpid()
        self._text = text
        # What an error calls the command, if its failure is to be one.
        self._checked_name = checked
        self._decoders = [codecs.getincrementaldecoder("utf-8")("replace") for _ in _STREAMS]
        self._unread: deque[Output[AnyStr]] = deque()
        self._readable: Call | None = None
        self._is_complete = False
        self._is_truncated = False
        self._finished: Finished[AnyStr] | None = None

    @property
    def _process(self) -> Process:
        if self._pid != os.getpid():
            raise UnsupportedError(
                "a running command stays with the process that has started it",
                "Wait for it there. A forked process can start commands of its own.",
            )
        return self._own_process

    def _fetch(self) -> None:
        *pieces, self._is_truncated, self._is_complete = self._process.take_output()
        for stream, decoder, piece in zip(_STREAMS, self._decoders, pieces, strict=True):
            data: Any = decoder.decode(piece, self._is_complete) if self._text else piece
            if data:
                self._unread.append(Output(stream, data))

    def __aiter__(self) -> Running[AnyStr]:
        return self

    async def __anext__(self) -> Output[AnyStr]:
        while not self._unread:
            if self._is_complete:
                raise StopAsyncIteration
            process = self._process
            # A wait that was given up is taken up again, since each has a thread.
            self._readable = self._readable or process.readable()
            await wait(self._readable, OnCancel.LEAVE)
            self._readable = None
            self._fetch()
        return self._unread.popleft()

    async def write(self, data: str | bytes) -> None:
        """Writes to its standard input. It must have been started with `interactive=True`."""
        # It may have to print before it reads on, and the caller cannot read meanwhile.
        self._process.stop_streaming()
        await wait(self._process.write(as_bytes(data)), OnCancel.LEAVE)

    async def close_stdin(self) -> None:
        """Ends its standard input."""
        await wait(self._process.write(None), OnCancel.LEAVE)

    async def signal(self, number: int) -> None:
        """Sends a signal to the command itself, if it still runs."""
        await wait(self._process.signal(number), OnCancel.LEAVE)

    async def kill(self) -> Finished[AnyStr]:
        """Kills it, with all that it has started, and saves its work."""
        self._process.finished.cancel()
        return await self._finish(OnCancel.FINISH)

    async def wait(self) -> Finished[AnyStr]:
        """Ends its input, and waits until it has ended and its work is saved.

        The result has the output that was not streamed. Giving up this wait leaves it running.
        """
        self._process.stop_streaming()
        self._process.write(None)
        return self._checked(await self._finish(OnCancel.LEAVE))

    async def _finish(self, on_cancel: OnCancel) -> Finished[AnyStr]:
        ended = await wait(self._process.finished, on_cancel)
        if self._finished is None:
            self._fetch()
            nothing: Any = "" if self._text else b""
            for stream in _STREAMS:
                ended[stream] = nothing.join(it.data for it in self._unread if it.stream == stream)
            self._unread.clear()
            self._finished = decode(Finished, {**ended, "truncated": self._is_truncated})
        return self._finished

    def _checked(self, finished: Finished[AnyStr]) -> Finished[AnyStr]:
        if self._checked_name is None or finished.exit_code == 0:
            return finished
        how = "timed out" if finished.timed_out else f"failed with code {finished.exit_code}"
        ending = f", and its standard error ends in {finished.stderr[-500:]!r}"
        error = CommandError(
            f"{self._checked_name[:200]!r} {how}{ending if finished.stderr else ''}",
            "The error's `finished` has its output and its changes.",
        )
        error.finished = finished
        raise error

    async def __aenter__(self) -> Running[AnyStr]:
        return self

    async def __aexit__(self, *error: object) -> None:
        if self._pid == os.getpid():
            await self.kill()
