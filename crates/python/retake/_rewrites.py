"""The operations that replace something. Each first saves what it replaces.

All take the same three options:

- `dry_run`: report what would change, and change nothing.
- `disconnect`: end other programs' database connections that are in the way.
- `confirmed`: the outcome of a dry run, or for an apply a checkpoint, that someone has agreed to.
  If the operation would do anything else, it raises `BusyError` and writes nothing.
"""

from __future__ import annotations

import shlex
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol

from ._arguments import CheckpointName, Paths, Side, Step, as_list, checkpoint_name, path_names
from ._commands import Command, words_of
from ._decode import decode
from ._errors import CheckFailedError, Conflict
from ._handle import Handle
from ._history import step_names
from ._loader import native
from ._results import ChangedRow, Checkpoint, Hunk, Outcome
from ._waiting import wait

if TYPE_CHECKING:
    from ._native import Call, Seen

Confirmed = Outcome | Checkpoint


@dataclass(frozen=True)
class Writing:
    """The three options, for the native module."""

    dry_run: bool
    disconnect: bool
    seen: Seen | None = None
    reviewed: str | None = None


@dataclass(frozen=True)
class Settlement:
    """The answer to one conflict, for the native module."""

    resource: str
    path: str
    row: str | None
    side: str
    content: bytes | None


class HasId(Protocol):
    """A plan, blocking or not."""

    @property
    def id(self) -> str: ...


def _id_of(plan: HasId | str | None) -> str | None:
    return plan if plan is None or isinstance(plan, str) else plan.id


def _writing(dry_run: bool, disconnect: bool, confirmed: Confirmed | None) -> Writing:
    if confirmed is None:
        return Writing(dry_run, disconnect)
    if isinstance(confirmed, Checkpoint):
        return Writing(dry_run, disconnect, reviewed=confirmed.id)
    seen = getattr(confirmed, "_seen", None)
    if not isinstance(seen, native.Seen):
        raise ValueError("`confirmed` takes a checkpoint, or the outcome of this process's dry run")
    return Writing(dry_run, disconnect, seen=seen)


async def _outcome(call: Call) -> Outcome:
    reply, seen = await wait(call)
    outcome = decode(Outcome, reply)
    object.__setattr__(outcome, "_seen", seen)
    return outcome


def _part_ids(parts: Sequence[Hunk | ChangedRow | str] | None) -> list[str]:
    if parts is None:
        return []
    given: list[Hunk | ChangedRow | str] = as_list(parts)
    ids = [part if isinstance(part, str) else part.id for part in given]
    if not ids:
        raise ValueError("`parts` is empty; to mean all of the steps, leave it out")
    if None in ids:
        raise ValueError("a row of a table without a key cannot be taken back alone")
    return [id for id in ids if id is not None]


class Rewrites(Handle):
    async def rollback(
        self,
        checkpoint: CheckpointName,
        *,
        paths: Paths | None = None,
        dry_run: bool = False,
        disconnect: bool = False,
        confirmed: Confirmed | None = None,
    ) -> Outcome:
        """Restores every sandbox, or only `paths`, to a checkpoint. No checkpoint is deleted."""
        writing = _writing(dry_run, disconnect, confirmed)
        name = checkpoint_name(checkpoint)
        return await _outcome(native.rollback(self._name, writing, name, path_names(paths)))

    async def undo(
        self, *, dry_run: bool = False, disconnect: bool = False, confirmed: Confirmed | None = None
    ) -> Outcome:
        """Rolls back to the newest earlier checkpoint that differs from the present state."""
        return await _outcome(native.undo(self._name, _writing(dry_run, disconnect, confirmed)))

    async def redo(
        self, *, dry_run: bool = False, disconnect: bool = False, confirmed: Confirmed | None = None
    ) -> Outcome:
        """Takes back the last undo, rollback or revert."""
        return await _outcome(native.redo(self._name, _writing(dry_run, disconnect, confirmed)))

    async def revert(
        self,
        steps: Step | Iterable[Step],
        *,
        paths: Paths | None = None,
        parts: Sequence[Hunk | ChangedRow | str] | None = None,
        prefer: Side | None = None,
        dry_run: bool = False,
        disconnect: bool = False,
        confirmed: Confirmed | None = None,
    ) -> Outcome:
        """Takes back some steps, and keeps all other work.

        Args:
            steps: Checkpoints, turns or ranges (`FROM..TO`).
            paths: The only paths to take back.
            parts: The only hunks and rows to take back, from a diff of the same steps.
            prefer: Who wins a conflict: with `sandbox` the revert, with `original` the other work.
        """
        writing = _writing(dry_run, disconnect, confirmed)
        names, limits = step_names(steps), path_names(paths)
        call = native.revert(self._name, writing, names, limits, _part_ids(parts), prefer)
        return await _outcome(call)

    async def undo_turn(
        self,
        *,
        prefer: Side | None = None,
        dry_run: bool = False,
        disconnect: bool = False,
        confirmed: Confirmed | None = None,
    ) -> Outcome:
        """Reverts the last turn that still stands."""
        writing = _writing(dry_run, disconnect, confirmed)
        return await _outcome(native.undo_turn(self._name, writing, prefer))

    async def apply(
        self,
        *,
        paths: Paths | None = None,
        prefer: Side | None = None,
        commit: str | None = None,
        into: HasId | str | None = None,
        check: Command | None = None,
        dry_run: bool = False,
        disconnect: bool = False,
        confirmed: Confirmed | None = None,
    ) -> Outcome:
        """Merges the plan's changes into the originals, all or nothing, and closes the plan.

        Args:
            paths: The only paths to apply. The plan then stays active.
            prefer: Who wins a conflict. By default, that raises `ConflictError`.
            commit: The message of a git commit of the changes.
            into: The plan that this was forked from, to apply into that instead.
            check: A command that must pass on the merged result, or raises `CheckFailedError`.
        """
        writing = _writing(dry_run, disconnect, confirmed)
        if isinstance(parent := getattr(into, "aio", into), Handle):
            await parent._save_for_turn()
        start = partial(
            native.apply, self._name, writing, path_names(paths), prefer, commit, _id_of(into)
        )
        if check is None:
            return await _outcome(start(None, None))
        line = check if isinstance(check, str) else shlex.join(words_of(check))
        with tempfile.NamedTemporaryFile("r", encoding="utf-8", errors="replace") as log:
            try:
                return await _outcome(start(line, log.name))
            except CheckFailedError as error:
                error.output = log.read()
                raise

    async def revert_apply(
        self, *, dry_run: bool = False, disconnect: bool = False, confirmed: Confirmed | None = None
    ) -> Outcome:
        """Takes back the plan's last apply, and keeps what has changed since."""
        writing = _writing(dry_run, disconnect, confirmed)
        return await _outcome(native.revert_apply(self._name, writing))

    async def update(
        self,
        *,
        parent: HasId | str | None = None,
        prefer: Side | None = None,
        answers: Mapping[Conflict, Side | bytes] | None = None,
        dry_run: bool = False,
        disconnect: bool = False,
        confirmed: Confirmed | None = None,
    ) -> Outcome:
        """Merges what has changed in the originals into the sandboxes.

        Args:
            parent: The plan that this was forked from, to merge its changes instead.
            prefer: Who wins a conflict. By default, that raises `ConflictError`.
            answers: For conflicts of such an error, the side that wins, or a text file's content.
        """
        settlements = [
            Settlement(it.resource, it.path, it.row, "", answer)
            if isinstance(answer, bytes)
            else Settlement(it.resource, it.path, it.row, answer, None)
            for it, answer in (answers or {}).items()
        ]
        writing = _writing(dry_run, disconnect, confirmed)
        call = native.update(self._name, writing, prefer, _id_of(parent), settlements)
        return await _outcome(call)

    async def discard(
        self, *, dry_run: bool = False, disconnect: bool = False, confirmed: Confirmed | None = None
    ) -> Outcome:
        """Saves the sandboxes one last time, removes them and closes the plan.

        A plan that works in place goes back to its base.
        """
        return await _outcome(native.discard(self._name, _writing(dry_run, disconnect, confirmed)))

    async def purge(self) -> None:
        """Removes the plan, its sandboxes and its checkpoints for good. The originals stay."""
        await wait(native.purge(self._name))
