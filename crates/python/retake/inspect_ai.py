"""The sandbox type `retake` for Inspect. It needs the extra `inspect`.

Task(dataset=samples, solver=agent, sandbox=("retake", "path/to/project"))

Each sample gets a plan of its own, with a checkpoint around every command and every write. The plan
is discarded after scoring, and its checkpoints stay.
"""

from __future__ import annotations

import os
import pwd
from pathlib import Path
from typing import Any, Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
    store,
)
from pydantic import BaseModel

from . import aio
from ._adapting import AnyPlan, for_asyncio, run_tool, write_for_tool
from ._errors import ClosedError, InvalidInputError, SandboxLostError

__all__ = ["RetakeConfig", "RetakeSandboxEnvironment"]


class RetakeConfig(BaseModel, frozen=True, extra="forbid"):
    """The arguments of `retake.sandbox` for each sample. A string stands for `directory`."""

    directory: str = "."
    resources: tuple[str, ...] = ()
    strategy: str | None = None
    outside: Literal["capture", "allow"] = "capture"
    network: Literal["host", "private"] | None = None
    hide: tuple[str, ...] = ()


def _settings(config: SandboxEnvironmentConfigType | None) -> RetakeConfig:
    if isinstance(config, RetakeConfig):
        return config
    if isinstance(config, BaseModel):
        message = f"the sandbox `retake` cannot be configured by a {type(config).__name__}"
        raise InvalidInputError(message, "Give the project's directory, or a `RetakeConfig`.")
    path = Path(config or ".")
    return RetakeConfig(directory=str(path.parent if path.name == "retake.toml" else path))


def _require_own(user: str | None) -> None:
    if user is None:
        return
    uid = os.geteuid()
    names = [entry.pw_name for entry in pwd.getpwall() if entry.pw_uid == uid]
    if user not in (str(uid), *names):
        raise SandboxUserUnsupportedError(f"a retake sandbox cannot work as the user {user!r}")


@sandboxenv(name="retake")
class RetakeSandboxEnvironment(SandboxEnvironment):
    """Works in `plan`. In an eval, the sample's store has the plan's id under `retake_plan`."""

    def __init__(self, plan: AnyPlan) -> None:
        super().__init__()
        self.plan = for_asyncio(plan)

    @classmethod
    def config_files(cls) -> list[str]:
        return ["retake.toml"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> RetakeConfig:
        return RetakeConfig(**config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        settings = _settings(config)
        plan = await aio.sandbox(
            *settings.resources,
            directory=settings.directory,
            strategy=settings.strategy,
            outside=settings.outside,
            network=settings.network,
            hide=settings.hide,
            metadata={"inspect_task": task_name},
        )
        store().set("retake_plan", plan.id)
        return {"default": cls(plan)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls).plan.__aexit__()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        _require_own(user)
        try:
            done = await run_tool(
                self.plan,
                cmd,
                input=input,
                cwd=cwd,
                env=env,
                timeout=timeout,
                output_limit=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
            )
        except (ClosedError, SandboxLostError) as error:
            raise SandboxUnavailableError(str(error)) from error
        if done.timed_out:
            message = f"Command timed out after {timeout} seconds"
            raise SandboxTimeoutError(message, done.stdout + done.stderr, reason="command")
        return ExecResult(done.exit_code == 0, done.exit_code, done.stdout, done.stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        _require_own(user)
        data = contents.encode() if isinstance(contents, str) else contents
        await write_for_tool(self.plan, file, data, None)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        _require_own(user)
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        content = await self.plan.read_bytes(file, limit=limit + 1)
        if len(content) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return content.decode() if text else content

    def default_polling_interval(self) -> float:
        return 0.2
