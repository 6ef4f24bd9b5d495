"""A plan's checkpoints, diffs and turns."""

from __future__ import annotations

import os
import threading
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from ._arguments import (
    CheckpointName,
    Paths,
    Step,
    Steps,
    StrPath,
    absolute,
    as_list,
    checkpoint_name,
    path_names,
)
from ._decode import decode
from ._errors import ClosedError
from ._handle import Handle
from ._loader import native
from ._results import Checkpoint, Diff, HookStatus, Turn
from ._waiting import OnCancel, wait

if TYPE_CHECKING:
    from ._native import Call


class History(Handle):
    def __init__(self, id: str, *, home: StrPath | None = None) -> None:
        """A handle on the plan with this id. Nothing is read until it is used."""
        super().__init__(id, home=home)
        self._turn_lock = threading.Lock()
        self._open_turns = 0
        self._beginning: Call | None = None

    async def checkpoint(
        self,
        label: str | None = None,
        *,
        metadata: Mapping[str, str] | None = None,
        expires: bool = False,
        if_changed: bool = False,
        exclude: Sequence[str] = (),
        include: Sequence[str] = (),
        rehash: bool = False,
    ) -> Checkpoint:
        """Saves every sandbox.

        Args:
            label: A name to find it by, which also keeps it from retention.
            metadata: Your own data.
            expires: Whether retention may drop it despite its label.
            if_changed: Whether to return the latest checkpoint instead, if nothing has changed.
                A new one then expires.
            exclude: Patterns of paths to leave out from now on, as in gitignore.
            include: Patterns of paths to cover all the same.
            rehash: Whether to read every file, even those that look unchanged.
        """
        marks = self._marks(label, metadata, expires, if_changed)
        call = native.checkpoint(self._name, marks, as_list(exclude), as_list(include), rehash)
        return decode(Checkpoint, await wait(call))

    async def checkpoints(self, *, paths: Paths | None = None) -> list[Checkpoint]:
        """Its checkpoints, or those that changed one of `paths`, oldest first."""
        call = native.checkpoints(self._name, path_names(paths))
        return decode(list[Checkpoint], await wait(call))

    async def get_checkpoint(self, name: str) -> Checkpoint:
        """The checkpoint with this id or label, or one such as `base`, `@`, `@~2` or `10m ago`."""
        return decode(Checkpoint, await wait(native.get_checkpoint(self._name, name)))

    async def diff(
        self,
        start: CheckpointName | None = None,
        end: CheckpointName | None = None,
        *,
        steps: Step | Iterable[Step] | None = None,
        paths: Paths | None = None,
        patches: bool = False,
    ) -> Diff:
        """Compares two states: by default, the base and the present.

        Args:
            start, end: Checkpoints, which may be another plan's.
            steps: Instead, what these checkpoints, turns or ranges (`FROM..TO`) did.
            paths: The only paths to compare, from the root of the plan's first directory.
            patches: Whether each change has its text, hunks, rows and counts of lines.
        """
        if steps is not None and (start is not None or end is not None):
            raise ValueError("give either `steps`, or `start` and `end`")
        call = native.diff(
            self._name,
            _in_any_plan(start),
            _in_any_plan(end),
            [] if steps is None else step_names(steps),
            path_names(paths),
            patches,
        )
        return decode(Diff, await wait(call))

    async def export(self, checkpoint: CheckpointName, directory: StrPath) -> None:
        """Writes a checkpoint into `directory`, which must be new or empty."""
        await wait(native.export(self._name, checkpoint_name(checkpoint), absolute(directory)))

    async def changed_originals(self) -> list[str]:
        """A sentence for each original that has changed since the plan was made."""
        return decode(list[str], await wait(native.changed_originals(self._name)))

    async def turns(self) -> list[Turn]:
        """The turns that hooks and `turn` have recorded, oldest first."""
        return decode(list[Turn], await wait(native.turns(self._name)))

    async def hooks(self) -> list[HookStatus]:
        """The state of each agent's hook that is installed, or has run."""
        return decode(list[HookStatus], await wait(native.hooks(self._name)))

    @asynccontextmanager
    async def step(self, label: str) -> AsyncIterator[None]:
        """Puts a checkpoint that expires before and after a block, if something has changed."""
        await wait(native.save_step(self._name, f"before {label}", self._turn))
        try:
            yield
        finally:
            await self._end_step(label, self._turn)

    @asynccontextmanager
    async def turn(self, prompt: str = "", *, session: str | None = None) -> AsyncIterator[None]:
        """Records all that changes during a block as one turn, which `undo_turn` takes back.

        A turn that begins while this handle has one open is part of that one. What a merge brings
        in is no part of it, and nor is what another handle saves.
        """
        session = session or f"python-{os.getpid()}"
        with self._turn_lock:
            if self._beginning is None:
                self._beginning = native.begin_turn(self._name, session, prompt)
            beginning = self._beginning
            self._open_turns += 1
        try:
            self._turn = await wait(beginning, OnCancel.FINISH)
            yield
        finally:
            await self._end_turn()

    async def _end_turn(self) -> None:
        with self._turn_lock:
            self._open_turns -= 1
            if self._open_turns > 0:
                return
            metadata = self._turn
            self._turn = {}
            self._beginning = None
        if metadata:
            await self._end_step("the end of a turn", metadata)

    async def _end_step(self, label: str, metadata: dict[str, str]) -> None:
        # If the block has closed the plan, that has saved its work.
        with suppress(ClosedError):
            await wait(native.save_step(self._name, label, metadata), OnCancel.FINISH)


def step_names(steps: Step | Iterable[Step]) -> list[Steps]:
    given: list[Step] = as_list(steps)
    if not given:
        raise ValueError("no step is named")
    return [Steps.of(step) for step in given]


def _in_any_plan(checkpoint: CheckpointName | None) -> str | None:
    if isinstance(checkpoint, Checkpoint):
        return f"{checkpoint.plan_id}:{checkpoint.id}"
    return checkpoint
