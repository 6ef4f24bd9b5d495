"""A plan as the workspace of a Pydantic AI agent. It needs the extra `pydantic-ai`.

with retake.sandbox(".") as plan:
    Agent(model, capabilities=[RetakeWorkspace(plan)]).run_sync("Fix the tests")
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any

from pydantic_ai import AgentRunResult, RunContext, ToolCallPart, ToolDefinition
from pydantic_ai.capabilities import (
    AbstractCapability,
    ValidatedToolArgs,
    WrapRunHandler,
    WrapToolExecuteHandler,
)
from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    Workspace,
    WorkspaceBackend,
    WorkspaceCommand,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from ._adapting import AnyPlan, for_asyncio, run_tool, write_for_tool
from ._errors import ClosedError, NotFoundError, SandboxLostError

__all__ = ["RetakeBackend", "RetakeWorkspace"]

# As for the framework's local backend.
_OUTPUT_LIMIT = 10 * 1024 * 1024


@contextmanager
def _plan_must_exist() -> Iterator[None]:
    try:
        yield
    except (ClosedError, NotFoundError, SandboxLostError) as error:
        raise WorkspaceUnavailableError(str(error)) from error


class _Commands:
    """A backend with commands alone, from which the framework derives file operations."""

    def __init__(self, plan: AnyPlan, resource: str | None, env: Mapping[str, str] | None) -> None:
        self._plan = for_asyncio(plan)
        self._resource = resource
        self._env = dict(env or {})
        self._working_dir: str | None = None

    @property
    def ref(self) -> WorkspaceRef:
        """Its `id` is the plan's."""
        return WorkspaceRef(provider="retake", id=self._plan.id)

    async def working_dir(self) -> str:
        if self._working_dir is None:
            result = await self.run(["sh", "-c", "pwd -P"])
            if result.exit_code != 0:
                raise WorkspaceUnavailableError(f"no shell runs in the plan: {result.stderr}")
            self._working_dir = result.stdout.removesuffix("\n")
        return self._working_dir

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("give a string with `shell=True`, or else a sequence of arguments")
        if timeout is not None and not math.isfinite(timeout):
            raise ValueError("`timeout` must be finite")
        try:
            with _plan_must_exist():
                done = await run_tool(
                    self._plan,
                    command,
                    env={**self._env, **(env or {})},
                    timeout=timeout,
                    resource=self._resource,
                    output_limit=_OUTPUT_LIMIT,
                )
        except PermissionError as error:
            return CommandResult(exit_code=126, stdout="", stderr=f"{error.strerror}\n")
        if done.timed_out:
            message = f"the command timed out after {timeout} seconds"
            raise WorkspaceTimeoutError(message, stdout=done.stdout, stderr=done.stderr)
        if done.truncated:
            message = f"the command printed more than {_OUTPUT_LIMIT} bytes"
            raise WorkspaceOutputLimitError(message, limit=_OUTPUT_LIMIT)
        return CommandResult(exit_code=done.exit_code, stdout=done.stdout, stderr=done.stderr)


class RetakeBackend(_Commands):
    """A workspace backend that works in `plan`. Whatever changes something gets a checkpoint.

    Args:
        plan: It is neither applied nor discarded here.
        resource: The directory, container or service to work in, if not the first.
        env: Variables for every command, besides `PATH`, `HOME` and the locale.
    """

    def __init__(
        self, plan: AnyPlan, *, resource: str | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(plan, resource, env)
        self._shell = Workspace(_Commands(plan, resource, env))

    async def read_bytes(self, path: str) -> bytes:
        with _plan_must_exist():
            return await self._plan.read_bytes(path, resource=self._resource)

    async def write_bytes(self, path: str, data: bytes) -> None:
        with _plan_must_exist():
            await write_for_tool(self._plan, path, data, self._resource)

    async def stat(self, path: str) -> FileEntry:
        return await self._shell.stat(path)

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        return await self._shell.list_dir(path)

    async def make_dir(self, path: str) -> None:
        await self._shell.make_dir(path)

    async def remove(self, path: str) -> None:
        await self._shell.remove(path)

    async def exists(self, path: str) -> bool:
        return await self._shell.exists(path)

    async def realpath(self, path: str) -> str:
        return await self._shell.realpath(path)


@dataclass
class RetakeWorkspace(AbstractCapability[Any]):
    """Gives each run `plan` as its workspace, and records the run as a turn of the plan.

    Every tool call has a checkpoint around it, also one that works on the plan by other means. The
    arguments are those of `RetakeBackend`.
    """

    plan: AnyPlan
    _: KW_ONLY
    resource: str | None = None
    env: Mapping[str, str] | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent's spec cannot hold a plan."""

    def get_workspace(
        self, ctx: RunContext[Any], *, ref: WorkspaceRef | None
    ) -> WorkspaceBackend | None:
        backend = RetakeBackend(self.plan, resource=self.resource, env=self.env)
        # A message history must not lead the run into another plan.
        return backend if ref is None or ref == backend.ref else None

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        parts = [ctx.prompt] if isinstance(ctx.prompt, str) else ctx.prompt or []
        prompt = " ".join(part for part in parts if isinstance(part, str))
        async with for_asyncio(self.plan).turn(prompt):
            return await handler()

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
        handler: WrapToolExecuteHandler,
    ) -> Any:
        async with for_asyncio(self.plan).step(call.tool_name):
            return await handler(args)
