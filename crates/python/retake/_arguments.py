"""Arguments as users give them, and as the native module takes them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

from ._loader import binary
from ._results import Change, Checkpoint, Turn

T = TypeVar("T")

StrPath = str | os.PathLike[str]
Paths = StrPath | Change | Iterable[StrPath | Change]
CheckpointName = Checkpoint | str
Step = Checkpoint | Turn | str
Side = Literal["sandbox", "original"]


@dataclass(frozen=True)
class Resource:
    """A resource for `sandbox`, where its location alone will not do."""

    location: StrPath = field(repr=False)
    """A path, a URL or `TYPE:LOCATION`."""
    name: str | None = None
    env: Sequence[str] = ()
    """More variables that give commands the sandbox's location."""
    logins: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For a compose project: `USER:PASSWORD`, by the name of a PostgreSQL service."""


@dataclass(frozen=True)
class StoreName:
    """A store, for the native module. Without a `home`, it is the command's own."""

    home: Path | None
    binary: Path = field(default_factory=binary)

    @classmethod
    def at(cls, home: StrPath | None) -> StoreName:
        return cls(None if home is None else absolute(home))


@dataclass(frozen=True)
class PlanName:
    """A plan, for the native module."""

    store: StoreName
    id: str
    turn: dict[str, str]


@dataclass(frozen=True)
class RemoteName:
    """A remote, for the native module. Without a `url`, it is the one in config."""

    url: str | None
    key_file: Path | None
    encrypt: bool
    directory: Path = field(default_factory=Path.cwd)

    @classmethod
    def of(cls, url: str | None, key_file: StrPath | None, encrypt: bool) -> RemoteName:
        if key_file is not None and not encrypt:
            raise ValueError("give either `key_file` or `encrypt=False`")
        return cls(url, None if key_file is None else absolute(key_file), encrypt)


@dataclass(frozen=True)
class Pulling:
    """What a pull is to make, for the native module."""

    at: list[str]
    without: list[str]
    checkpoint: str | None
    name: str | None
    in_place: bool
    outside: str
    below: Path | None = None


@dataclass(frozen=True)
class Marks:
    """What a checkpoint is to be."""

    label: str | None
    metadata: dict[str, str]
    expires: bool
    if_changed: bool


@dataclass(frozen=True)
class Steps:
    """A checkpoint or `FROM..TO`, or with `is_turn` the turn that a checkpoint belongs to."""

    name: str
    is_turn: bool = False

    @classmethod
    def of(cls, step: Step) -> Steps:
        if isinstance(step, Turn):
            return cls(step.checkpoint_id or "".join(step.step_ids[:1]), is_turn=True)
        return cls(checkpoint_name(step))


def absolute(path: StrPath) -> Path:
    """`path` from the current directory, which may be another by the time that it is used."""
    return Path(path).absolute()


def as_text(what: str, given: StrPath) -> str:
    if not isinstance(given, (str, bytes, os.PathLike)):
        raise TypeError(f"{what} must be a str or a path, and not {type(given).__name__}")
    return os.fsdecode(given)


def as_list(given: T | Iterable[T]) -> list[T]:
    """One value or several. A string counts as one, and not as its letters."""
    if isinstance(given, (str, bytes)) or not isinstance(given, Iterable):
        return [given]
    return list(given)


def checkpoint_name(checkpoint: CheckpointName) -> str:
    return checkpoint.id if isinstance(checkpoint, Checkpoint) else checkpoint


def path_names(paths: Paths | None) -> list[str]:
    """The paths that an operation is limited to. `None` sets no limit."""
    if paths is None:
        return []
    given: list[StrPath | Change] = as_list(paths)
    if not given:
        raise ValueError("`paths` is empty; to mean every path, leave it out")
    return [
        f"{path.resource}:/{path.path}" if isinstance(path, Change) else os.fspath(path)
        for path in given
    ]
