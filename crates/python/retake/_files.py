"""Reading and writing the files in a plan.

A small command does that, since only a command sees what the others see: an overlay, the captured
machine, a container, and where a symlink leads in there.
"""

from __future__ import annotations

import errno
import os
from typing import NamedTuple

from ._arguments import CheckpointName, StrPath, checkpoint_name
from ._commands import Commands, RunOptions
from ._errors import IoError, UnsupportedError
from ._loader import native
from ._running import Running, as_bytes
from ._waiting import OnCancel, wait

# Opening a named pipe would wait for its other end.
_NO_PIPE = 'if [ -p "$1" ]; then echo "$1: Illegal seek" >&2; exit 1; fi'
_READ = f'{_NO_PIPE}; exec cat -- "$1"'
_READ_START = f'{_NO_PIPE}; exec head -c "$2" -- "$1"'
_WRITE = f'{_NO_PIPE}; [ -e "$2" ] || mkdir -p -- "$2" || exit; exec tee -- "$1" >/dev/null'

_HAVE_COMMANDS = (
    "fs-directory",
    "fs-mount",
    "git-checkout",
    "container-instance",
    "devcontainer-instance",
)


class _Place(NamedTuple):
    name: str
    has_commands: bool


def _path_text(path: StrPath) -> str:
    # To these programs, `-` alone is a stream.
    return "./-" if os.fspath(path) == "-" else os.fspath(path)


def _error_of(stderr: bytes, path: StrPath) -> Exception:
    """The error that `open` would raise, from the message that ends in its description."""
    message = stderr.decode(errors="replace").strip()
    for number in errno.errorcode:
        if message.endswith(f": {os.strerror(number)}"):
            return OSError(number, os.strerror(number), os.fspath(path))
    return IoError(
        f"cannot use {os.fspath(path)!r} in the sandbox: {message}",
        "The sandbox needs the programs sh, cat, head, mkdir and tee.",
    )


class Files(Commands):
    async def read_bytes(
        self,
        path: StrPath,
        *,
        resource: str | None = None,
        checkpoint: CheckpointName | None = None,
        limit: int | None = None,
    ) -> bytes:
        """A file as the plan's commands see it, or as `checkpoint` has it.

        A relative path starts where a command in `resource` starts. With `limit`, only that many
        bytes of its start are returned. Failures are those of `open`, such as `FileNotFoundError`.
        """
        sandbox = await self._sandbox_with_files(resource)
        if checkpoint is None and sandbox.has_commands:
            script = _READ if limit is None else _READ_START
            return await self._on_file(script, path, str(limit), sandbox.name, None)
        name = None if checkpoint is None else checkpoint_name(checkpoint)
        if resource is not None or not sandbox.has_commands:
            path = f"{sandbox.name}:/{os.fspath(path)}"
        content: bytes = await wait(native.read_saved(self._name, name, path))
        return content[:limit]

    async def read_text(
        self,
        path: StrPath,
        *,
        resource: str | None = None,
        checkpoint: CheckpointName | None = None,
        encoding: str = "utf-8",
    ) -> str:
        """`read_bytes`, decoded. Line breaks stay as they are."""
        content = await self.read_bytes(path, resource=resource, checkpoint=checkpoint)
        return content.decode(encoding)

    async def write_bytes(self, path: StrPath, data: bytes, *, resource: str | None = None) -> None:
        """Writes a file as one of the plan's commands would, and makes the directories above it.

        This makes no checkpoint.
        """
        content = as_bytes(data)
        sandbox = await self._sandbox_with_files(resource)
        if not sandbox.has_commands:
            raise UnsupportedError(
                f"no file can be written in `{sandbox.name}`, since no command can run there",
                "Name a directory, a service, or a container that mounts it, with `resource`.",
            )
        parent = os.path.dirname(path) or "."
        # It is not cancelled, since that would leave half a file.
        await self._on_file(_WRITE, path, parent, sandbox.name, content)

    async def write_text(
        self, path: StrPath, text: str, *, resource: str | None = None, encoding: str = "utf-8"
    ) -> None:
        """`write_bytes`, for text."""
        await self.write_bytes(path, text.encode(encoding), resource=resource)

    async def _sandbox_with_files(self, resource: str | None) -> _Place:
        sandboxes = (await self.info()).sandboxes
        places = [_Place(it.name, it.resource_type in _HAVE_COMMANDS) for it in sandboxes]
        if resource is None:
            return next((place for place in places if place.has_commands), places[0])
        # Any other name is a service's, or else the command's error lists the names.
        return next((it for it in places if it.name == resource), _Place(resource, True))

    async def _on_file(
        self, script: str, path: StrPath, argument: str, resource: str, data: bytes | None
    ) -> bytes:
        # /proc/self/environ must not have the variables that a caller keeps from its commands.
        options = RunOptions(
            input=data, env={"LC_ALL": "C"}, inherit_env=["PATH"], resource=resource
        )
        command = ["sh", "-c", script, "sh", _path_text(path), argument]
        process = self._start(command, options, marks=None, interactive=False)
        running: Running[bytes] = Running(process, text=False)
        finished = await running._finish(OnCancel.STOP if data is None else OnCancel.FINISH)
        if finished.exit_code != 0:
            raise _error_of(finished.stderr, path)
        return finished.stdout
