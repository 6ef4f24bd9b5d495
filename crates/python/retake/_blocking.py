"""The blocking interface. Each operation is the one of `retake.aio`, run without an event loop."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from functools import wraps
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Any,
    AnyStr,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    TypeVar,
    overload,
)

from . import _plan, _pull, _running, _store
from ._arguments import CheckpointName, StrPath
from ._commands import Command, RunOptions
from ._results import Finished, Output
from ._waiting import block_on

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
T = TypeVar("T")


def _function(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @wraps(function)
    def blocking(*arguments: P.args, **keywords: P.kwargs) -> T:
        return block_on(function(*arguments, **keywords))

    # `pickle` finds a function by its module and its name.
    blocking.__module__ = __name__
    return blocking


def _giving_a_plan(function: Callable[P, Coroutine[Any, Any, _plan.Plan]]) -> Callable[P, Plan]:
    @wraps(function)
    async def wrapped(*arguments: P.args, **keywords: P.kwargs) -> Plan:
        return Plan._around(await function(*arguments, **keywords))

    return _function(wrapped)


def _method(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    @wraps(method)
    def blocking(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return block_on(method(self.aio, *arguments, **keywords))

    return blocking


@contextmanager
def _block(manager: AbstractAsyncContextManager[None]) -> Iterator[None]:
    """For a manager that does the same however its block ends."""
    block_on(manager.__aenter__())
    try:
        yield
    finally:
        block_on(manager.__aexit__(None, None, None))


class Running(Generic[AnyStr]):
    """A started command. Iterate over it for its output, as that comes.

    Leaving a `with` block kills it, if it still runs.
    """

    def __init__(self, running: _running.Running[AnyStr]) -> None:
        self.aio: _running.Running[AnyStr] = running

    write = _method(_running.Running.write)
    close_stdin = _method(_running.Running.close_stdin)
    signal = _method(_running.Running.signal)

    def kill(self) -> Finished[AnyStr]:
        """Kills it, with all that it has started, and saves its work."""
        return block_on(self.aio.kill())

    def wait(self) -> Finished[AnyStr]:
        """Ends its input, and waits for its end. The result has the output not yet streamed."""
        return block_on(self.aio.wait())

    def __iter__(self) -> Running[AnyStr]:
        return self

    def __next__(self) -> Output[AnyStr]:
        try:
            return block_on(self.aio.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None

    def __enter__(self) -> Running[AnyStr]:
        return self

    def __exit__(self, *error: object) -> None:
        block_on(self.aio.__aexit__(*error))


class Plan:
    """The sandboxes for one piece of work. It lives on disk, so any process can go on with it.

    Leaving a `with` block ends the plan's processes, and discards it unless it is closed.
    """

    aio: _plan.Plan
    """The same plan, for asyncio."""

    def __init__(self, id: str, *, home: StrPath | None = None) -> None:
        """A handle on the plan with this id. Nothing is read until it is used."""
        self.aio = _plan.Plan(id, home=home)

    @classmethod
    def _around(cls, plan: _plan.Plan) -> Plan:
        blocking = cls.__new__(cls)
        blocking.aio = plan
        return blocking

    @property
    def id(self) -> str:
        """What the `retake` command knows the plan by, too."""
        return self.aio.id

    @property
    def home(self) -> Path | None:
        """The directory of retake's state. `None` stands for the command's own."""
        return self.aio.home

    def __repr__(self) -> str:
        return repr(self.aio)

    def __enter__(self) -> Plan:
        block_on(self.aio.__aenter__())
        return self

    def __exit__(self, *error: object) -> None:
        block_on(self.aio.__aexit__(*error))

    info = _method(_plan.Plan.info)
    location = _method(_plan.Plan.location)
    bisect = _method(_plan.Plan.bisect)
    processes = _method(_plan.Plan.processes)
    kill = _method(_plan.Plan.kill)
    ports = _method(_plan.Plan.ports)
    read_bytes = _method(_plan.Plan.read_bytes)
    read_text = _method(_plan.Plan.read_text)
    write_bytes = _method(_plan.Plan.write_bytes)
    write_text = _method(_plan.Plan.write_text)
    sql = _method(_plan.Plan.sql)
    sql_script = _method(_plan.Plan.sql_script)
    checkpoint = _method(_plan.Plan.checkpoint)
    checkpoints = _method(_plan.Plan.checkpoints)
    get_checkpoint = _method(_plan.Plan.get_checkpoint)
    diff = _method(_plan.Plan.diff)
    export = _method(_plan.Plan.export)
    changed_originals = _method(_plan.Plan.changed_originals)
    turns = _method(_plan.Plan.turns)
    hooks = _method(_plan.Plan.hooks)
    rollback = _method(_plan.Plan.rollback)
    undo = _method(_plan.Plan.undo)
    redo = _method(_plan.Plan.redo)
    revert = _method(_plan.Plan.revert)
    undo_turn = _method(_plan.Plan.undo_turn)
    apply = _method(_plan.Plan.apply)
    revert_apply = _method(_plan.Plan.revert_apply)
    update = _method(_plan.Plan.update)
    discard = _method(_plan.Plan.discard)
    purge = _method(_plan.Plan.purge)
    push = _method(_plan.Plan.push)

    @overload
    def run(
        self, command: Command, *, text: Literal[True] = True, **options: Unpack[RunOptions]
    ) -> Finished[str]: ...

    @overload
    def run(
        self, command: Command, *, text: Literal[False], **options: Unpack[RunOptions]
    ) -> Finished[bytes]: ...

    def run(
        self, command: Command, *, text: Any = True, **options: Unpack[RunOptions]
    ) -> Finished[Any]:
        finished: Finished[Any] = block_on(self.aio.run(command, text=text, **options))
        return finished

    run.__doc__ = _plan.Plan.run.__doc__

    @overload
    def spawn(
        self,
        command: Command,
        *,
        text: Literal[True] = True,
        interactive: bool = False,
        **options: Unpack[RunOptions],
    ) -> Running[str]: ...

    @overload
    def spawn(
        self,
        command: Command,
        *,
        text: Literal[False],
        interactive: bool = False,
        **options: Unpack[RunOptions],
    ) -> Running[bytes]: ...

    def spawn(
        self,
        command: Command,
        *,
        text: Any = True,
        interactive: bool = False,
        **options: Unpack[RunOptions],
    ) -> Running[Any]:
        """Starts a command, as `run` does. With `interactive`, its standard input stays open."""
        starting = self.aio.spawn(command, text=text, interactive=interactive, **options)
        return Running(block_on(starting))

    def fork(self, checkpoint: CheckpointName | None = None, *, name: str | None = None) -> Plan:
        """Makes a new plan that starts from a checkpoint, or from the present state."""
        return self._around(block_on(self.aio.fork(checkpoint, name=name)))

    def step(self, label: str) -> AbstractContextManager[None]:
        """Puts a checkpoint before and after a block, wherever something has changed."""
        return _block(self.aio.step(label))

    def turn(self, prompt: str = "", *, session: str | None = None) -> AbstractContextManager[None]:
        """Records all that changes during a block as one turn, which `undo_turn` takes back."""
        return _block(self.aio.turn(prompt, session=session))


sandbox = _giving_a_plan(_store.sandbox)
open_plan = _giving_a_plan(_store.open_plan)
project = _giving_a_plan(_store.project)
pull = _giving_a_plan(_pull.pull)
plans = _function(_store.plans)
strategies = _function(_store.strategies)
doctor = _function(_store.doctor)
verify = _function(_store.verify)
gc = _function(_store.gc)
init = _function(_store.init)
install_hook = _function(_store.install_hook)
uninstall_hook = _function(_store.uninstall_hook)
