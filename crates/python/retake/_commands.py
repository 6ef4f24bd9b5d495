"""Running commands in a plan."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict, overload

from ._arguments import Marks, StrPath, absolute, as_list, as_text
from ._decode import decode
from ._handle import Handle
from ._loader import native
from ._pending import Pending
from ._results import Bisection, Finished, Port, Processes
from ._running import Running, as_bytes
from ._waiting import OnCancel, wait

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._native import Process

Command = StrPath | Sequence[StrPath]


class LineOptions(TypedDict, total=False):
    """Where and how a command runs. `Plan.run` explains each."""

    cwd: StrPath | None
    env: Mapping[str, StrPath] | None
    inherit_env: bool | Collection[str]
    timeout: float | None
    resource: str | None
    strict: bool
    allow_write: Sequence[StrPath]
    no_network: bool


class RunOptions(LineOptions, total=False):
    """Those, and what becomes of its streams and its checkpoint."""

    input: str | bytes | None
    output_limit: int | None
    check: bool
    label: str | None
    metadata: Mapping[str, str] | None
    expires: bool
    if_changed: bool


@dataclass(frozen=True)
class CommandLine:
    """A command, for the native module."""

    program: str
    arguments: list[str]
    cwd: StrPath | None
    env: list[tuple[str, str]]
    inherited: list[str] | None
    timeout: float | None
    resource: str | None
    strict: bool
    allow_write: list[StrPath]
    no_network: bool


def words_of(command: Command) -> list[str]:
    given: list[StrPath] = ["sh", "-c", command] if isinstance(command, str) else as_list(command)
    return [as_text("a word of a command", word) for word in given]


def command_line(command: Command, options: LineOptions) -> CommandLine:
    words = words_of(command)
    env = [
        (name, as_text(f"`env[{name!r}]`", value))
        for name, value in (options.get("env") or {}).items()
    ]
    timeout = options.get("timeout")
    inherit_env = options.get("inherit_env", True)
    if not words:
        raise ValueError("the command is empty")
    if any("\0" in text for text in (*words, *(name + value for name, value in env))):
        raise ValueError("a command and its variables cannot hold a null byte")
    if any(not name or "=" in name for name, _ in env):
        raise ValueError("the name of a variable in `env` is empty, or has a `=`")
    if timeout is not None and not timeout > 0:
        raise ValueError(f"`timeout` must be a number of seconds above 0, and is {timeout!r}")
    allowed: list[StrPath] = as_list(options.get("allow_write", ()))
    return CommandLine(
        program=words[0],
        arguments=words[1:],
        cwd=options.get("cwd"),
        env=env,
        inherited=None if inherit_env is True else as_list(inherit_env or ()),
        timeout=timeout,
        resource=options.get("resource"),
        strict=options.get("strict", False),
        allow_write=[absolute(path) for path in allowed],
        no_network=options.get("no_network", False),
    )


def _checked(command: Command, options: RunOptions) -> str | None:
    """What an error calls the command, if its failure is to be one."""
    if not options.get("check"):
        return None
    return command if isinstance(command, str) else shlex.join(words_of(command))


def _refuse_unknown(options: Mapping[str, object], known: Collection[str]) -> None:
    for name in options.keys() - known:
        raise TypeError(f"a command has no option `{name}`; there are {', '.join(sorted(known))}")


class Commands(Handle):
    @overload
    async def run(
        self, command: Command, *, text: Literal[True] = True, **options: Unpack[RunOptions]
    ) -> Finished[str]: ...

    @overload
    async def run(
        self, command: Command, *, text: Literal[False], **options: Unpack[RunOptions]
    ) -> Finished[bytes]: ...

    async def run(
        self, command: Command, *, text: bool = True, **options: Unpack[RunOptions]
    ) -> Finished[Any]:
        """Runs a command to its end, with a checkpoint before and after it.

        It sees each sandbox at the path of its original. If the caller is cancelled, it is killed.

        Args:
            command: A program and its arguments, or a line for `sh`.
            text: Whether its output is decoded, as UTF-8 with replacement characters.
            input: Its standard input, which is empty by default.
            cwd: Where it starts. A relative path starts at the sandbox's root.
            env: Variables to add to those that it inherits.
            inherit_env: Whether it inherits this process's variables, or which of them.
            timeout: The seconds after which it is killed, with all that it has started.
            output_limit: How many bytes are kept of the end of each stream.
            check: Whether to raise `CommandError` unless it exits with 0.
            resource: The directory, container or service that it runs in, if not the first.
            strict: Whether writes outside the sandboxes are denied.
            allow_write: Paths that it really writes, even so or under capture.
            no_network: Whether it has only a loopback interface, and the plan's databases.
            label, metadata, expires, if_changed: As for `checkpoint`, of the one after it.
        """
        process = self._start(command, options, self._marks_of(options), interactive=False)
        running: Running[Any] = Running(process, text=text, checked=_checked(command, options))
        return running._checked(await running._finish(OnCancel.STOP))

    @overload
    def spawn(
        self,
        command: Command,
        *,
        text: Literal[True] = True,
        interactive: bool = False,
        **options: Unpack[RunOptions],
    ) -> Pending[Running[str]]: ...

    @overload
    def spawn(
        self,
        command: Command,
        *,
        text: Literal[False],
        interactive: bool = False,
        **options: Unpack[RunOptions],
    ) -> Pending[Running[bytes]]: ...

    def spawn(
        self,
        command: Command,
        *,
        text: bool = True,
        interactive: bool = False,
        **options: Unpack[RunOptions],
    ) -> Pending[Running[Any]]:
        """Starts a command, as `run` does. With `interactive`, its standard input stays open."""

        async def start() -> Running[Any]:
            process = self._start(command, options, self._marks_of(options), interactive)
            running: Running[Any] = Running(process, text=text, checked=_checked(command, options))
            await wait(process.started, undo=lambda _: running.kill())
            return running

        return Pending(start())

    def _marks_of(self, options: RunOptions) -> Marks:
        return self._marks(
            options.get("label"),
            options.get("metadata"),
            options.get("expires", False),
            options.get("if_changed", False),
        )

    def _start(
        self, command: Command, options: RunOptions, marks: Marks | None, interactive: bool
    ) -> Process:
        """Without `marks`, nothing is saved around the command."""
        _refuse_unknown(options, RunOptions.__optional_keys__)
        given = options.get("input")
        data = None if given is None else as_bytes(given)
        process = native.start_command(
            self._name,
            command_line(command, options),
            marks,
            interactive or data is not None,
            options.get("output_limit"),
        )
        # As with `subprocess.run`, it is no error if the command does not read all of it.
        if data is not None:
            process.write(data)
            if not interactive:
                process.write(None)
        return process

    async def bisect(
        self, command: Command, *, steps: str | None = None, **options: Unpack[LineOptions]
    ) -> Bisection:
        """Finds the first step at which a command fails, among all or those of `FROM..TO`.

        The command runs in a scratch plan, and may exit with 125 where it cannot tell.
        """
        _refuse_unknown(options, LineOptions.__optional_keys__)
        call = native.bisect(self._name, command_line(command, options), steps)
        return decode(Bisection, await wait(call))

    async def processes(self) -> Processes:
        """What its commands have started, and is still running."""
        return decode(Processes, await wait(native.processes(self._name)))

    async def kill(self) -> Processes:
        """Ends all of its `processes`, and returns them."""
        return decode(Processes, await wait(native.kill(self._name), OnCancel.FINISH))

    async def ports(self) -> list[Port]:
        """Where its published ports are on this machine."""
        return decode(list[Port], await wait(native.ports(self._name)))
