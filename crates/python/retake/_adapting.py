"""What the adapters for agent frameworks share."""

from __future__ import annotations

import errno
from typing import TYPE_CHECKING

from . import _blocking
from ._commands import Command, RunOptions
from ._errors import IoError, NotFoundError
from ._plan import Plan
from ._results import Finished

if TYPE_CHECKING:
    from typing_extensions import Unpack

AnyPlan = _blocking.Plan | Plan

# A model reads what its commands print, so they get none of this process's secrets.
INHERITED = ("HOME", "LANG", "LC_ALL", "LC_CTYPE", "PATH")


def for_asyncio(plan: AnyPlan) -> Plan:
    return plan.aio if isinstance(plan, _blocking.Plan) else plan


async def run_tool(plan: Plan, command: Command, **options: Unpack[RunOptions]) -> Finished[str]:
    """Runs a model's command, with a checkpoint before and after it wherever something has changed.

    A program or a directory that is missing gives the code 127, as in a shell.
    """
    defaults = RunOptions(inherit_env=INHERITED, if_changed=True)
    try:
        return await plan.run(command, **(defaults | options))
    except (NotFoundError, IoError) as error:
        # The same numbers may come from a checkpoint, after a command that did run.
        if not error.message.startswith(("cannot run ", "cannot start a command in ")):
            raise
        if error.errno == errno.ENOENT:
            return Finished(127, "", f"{error.message}\n", False, False, None, [], [])
        if error.errno == errno.EACCES:
            raise PermissionError(errno.EACCES, error.message) from error
        raise


async def write_for_tool(plan: Plan, path: str, data: bytes, resource: str | None) -> None:
    async with plan.step(f"write {path}"):
        await plan.write_bytes(path, data, resource=resource)
