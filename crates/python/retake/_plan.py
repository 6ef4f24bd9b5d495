"""A plan, for asyncio."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ._arguments import CheckpointName, RemoteName, StrPath, checkpoint_name
from ._decode import decode, exact_text
from ._errors import CheckFailedError, ConflictError, UnsupportedError
from ._files import Files
from ._history import History
from ._loader import native
from ._pending import enterable
from ._results import Pushed, Rows, SqlValue
from ._rewrites import Rewrites
from ._waiting import OnCancel, logger, wait

if TYPE_CHECKING:
    from ._native import Call


class Plan(Files, History, Rewrites):
    """The sandboxes for one piece of work. It lives on disk, so any process can go on with it.

    Leaving a `with` block ends the plan's processes, and discards it unless it is closed.
    """

    # The process that has made the plan through this handle, and so may discard it unasked.
    _maker: int | None = None

    @classmethod
    def _found(cls, found: Mapping[str, Any]) -> Plan:
        return cls(found["id"], home=exact_text(found, "home"))

    @classmethod
    async def _made_by(cls, call: Call) -> Plan:
        async def purge(found: Mapping[str, Any]) -> None:
            await wait(native.purge(cls._found(found)._name), OnCancel.FINISH)

        plan = cls._found(await wait(call, undo=purge))
        plan._maker = os.getpid()
        return plan

    def __reduce__(self) -> tuple[Callable[[], Plan], tuple[()]]:
        return partial(Plan, self.id, home=self.home), ()

    @enterable
    async def fork(
        self, checkpoint: CheckpointName | None = None, *, name: str | None = None
    ) -> Plan:
        """Makes a new plan that starts from a checkpoint, or from the present state."""
        start = None if checkpoint is None else checkpoint_name(checkpoint)
        return await self._made_by(native.fork(self._name, start, name))

    async def push(
        self, remote: str | None = None, *, key_file: StrPath | None = None, encrypt: bool = True
    ) -> Pushed:
        """Sends its history to a remote, after a checkpoint of any unsaved work.

        Args:
            remote: `s3://BUCKET/PREFIX` or `file:///PATH`. The default is `remote.url` in config.
            key_file: The file with the password, if that is not in `RETAKE_REMOTE_PASSWORD`.
            encrypt: `False` switches encryption off.
        """
        name = RemoteName.of(remote, key_file, encrypt)
        pushed = decode(Pushed, await wait(native.push(self._name, name)))
        for note in pushed.notes:
            logger.warning("%s", note)
        return replace(pushed, key_file=name.key_file, encrypt=encrypt)

    async def sql(
        self, statement: str, parameters: Sequence[SqlValue] = (), *, resource: str | None = None
    ) -> Rows:
        """Runs one statement in the sandbox of a database. This makes no checkpoint.

        Parameters are `?1`, `?2` and so on for SQLite, and `$1`, `$2` for PostgreSQL.
        """
        if isinstance(parameters, (str, bytes, Mapping)):
            raise TypeError("`parameters` must be a list or a tuple")
        call = native.sql(self._name, resource, statement, list(parameters))
        return decode(Rows, await wait(call))

    async def sql_script(self, script: str, *, resource: str | None = None) -> list[Rows]:
        """Runs statements that are separated by semicolons, up to the first that fails."""
        return decode(list[Rows], await wait(native.sql_script(self._name, resource, script)))

    async def __aenter__(self) -> Plan:
        if self._maker is None:
            raise UnsupportedError(
                f"plan {self.id} was not made here, and leaving a `with` block would discard it",
                "Use it without `with`, or work in a `fork` of it.",
            )
        return self

    async def __aexit__(self, kind: object = None, error: object = None, *_: object) -> None:
        if self._maker != os.getpid():
            return
        notes = await wait(native.leave(self._name), OnCancel.FINISH)
        for note in notes or []:
            logger.warning("%s", note)
        # Such an error's own hint is for a plan that is still active.
        if notes is not None and isinstance(error, (CheckFailedError, ConflictError)):
            error.hint = (
                f"Leaving the `with` block has discarded plan {self.id}, whose work is saved: "
                f'`retake.open_plan("{self.id}").fork()` goes on from there. '
                "To go on in the same plan, catch this error inside the block."
            )
