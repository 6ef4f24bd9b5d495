"""A class for each kind of error."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ._decode import decode, exact_text
from ._results import Finished


@dataclass(frozen=True)
class Conflict:
    """Something that both sides have changed."""

    resource: str
    path: str
    """A file or a table."""
    row: str | None
    """The key of the row, if it is about one."""
    reason: str = field(compare=False)


class RetakeError(Exception):
    """A failure: its cause, what it concerns, and what to do next."""

    kind: ClassVar[str] = "error"
    """The word for it in the command's JSON."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint
        self.resource: str | None = None
        self.path: str | None = None
        self.errno: int | None = None
        self.conflicts: list[Conflict] = []

    def __str__(self) -> str:
        conflicts = [f"  {it.resource}: {it.path!r}: {it.reason}" for it in self.conflicts]
        return "\n".join([self.message, *conflicts, self.hint]).rstrip()


class InvalidInputError(RetakeError):
    """An argument or a setting is wrong in itself."""

    kind = "invalid_input"


class NotFoundError(RetakeError):
    """There is no such path, program, plan or checkpoint."""

    kind = "not_found"


class AmbiguousError(RetakeError):
    """A prefix, name or label fits more than one thing."""

    kind = "ambiguous"


class UnsupportedError(RetakeError):
    """The strategy does not serve this type of resource, or cannot do this."""

    kind = "unsupported"


class UnavailableError(RetakeError):
    """This machine lacks something that is needed."""

    kind = "unavailable"


class ClosedError(RetakeError):
    """The plan was applied or discarded."""

    kind = "closed"


class SandboxLostError(RetakeError):
    """The sandbox is gone. Its checkpoints are not."""

    kind = "sandbox_lost"


class ConflictError(RetakeError):
    """Both sides changed the same thing; see `conflicts`. Nothing was written."""

    kind = "conflict"


class BusyError(RetakeError):
    """Something else is using the plan or the resource. Trying again may work."""

    kind = "busy"


class DamagedError(RetakeError):
    """Stored data is missing, or does not match its hash."""

    kind = "damaged"


class NewerFormatError(RetakeError):
    """The store was written by a newer release."""

    kind = "newer_format"


class IoError(RetakeError):
    """The operating system has refused something."""

    kind = "io"


class DeniedError(RetakeError):
    """A server has refused the login, or the user lacks a privilege there."""

    kind = "denied"


class DatabaseError(RetakeError):
    """A database has failed, or has refused a statement."""

    kind = "database"


class StoppedError(RetakeError):
    """The operation was asked to stop."""

    kind = "interrupted"


class CheckFailedError(RetakeError):
    """The command that was to pass before an apply did not. Nothing was written."""

    kind = "check_failed"
    output: str = ""
    """What the check has printed, on both streams."""

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *self.output.splitlines()[-20:]])


class CommandError(RetakeError):
    """A command that was run with `check=True` has failed. Its work is in the sandbox."""

    kind = "command"
    finished: Finished[Any]


_CLASSES = {error.kind: error for error in RetakeError.__subclasses__()}

# Hints name the command's options. These are the same things in Python.
_KEYWORDS = {
    "--allow-write": "allow_write",
    "--check": "check",
    "--disconnect": "disconnect=True",
    "--exclude": "exclude",
    "--hide": "hide",
    "--in": "resource",
    "--in-place": "in_place=True",
    "--include": "include",
    "--into": "into",
    "--network": "network",
    "--no-network": "no_network=True",
    "--outside": "outside",
    "--prefer": "prefer",
    "--strategy": "strategy",
    "--strict": "strict=True",
}
_OPTION = re.compile(r"`(--[a-z-]+)(?: ([a-z_]+))?`")


_PLAN_COMMAND = re.compile(r"`retake plan (apply|update|resolve) [0-9a-f]+`")
_METHODS = {"apply": "`apply`", "update": "`update`", "resolve": "`update(answers=...)`"}


def _as_keyword(option: re.Match[str]) -> str:
    flag, value = option.groups()
    if flag not in _KEYWORDS:
        return option.group()
    return f'`{_KEYWORDS[flag]}="{value}"`' if value else f"`{_KEYWORDS[flag]}`"


def error_from(failure: Mapping[str, Any]) -> RetakeError:
    """The error for a failure of the native module's."""
    hint = _OPTION.sub(_as_keyword, failure["hint"])
    hint = _PLAN_COMMAND.sub(lambda command: _METHODS[command[1]], hint)
    error = _CLASSES.get(failure["kind"], RetakeError)(failure["message"], hint)
    error.resource = failure["resource"]
    error.path = exact_text(failure, "path")
    error.errno = failure["errno"]
    error.conflicts = decode(list[Conflict], failure["conflicts"])
    return error
