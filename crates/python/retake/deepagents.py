"""A plan as the backend of a deep agent. It needs the extra `deepagents`.

with retake.sandbox(".") as plan:
    create_deep_agent(model, backend=RetakeSandbox(plan)).invoke(...)
"""

from __future__ import annotations

from collections.abc import Mapping

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from ._adapting import AnyPlan, for_asyncio, run_tool, write_for_tool
from ._waiting import block_on

__all__ = ["RetakeSandbox"]

_ERROR_CODES: dict[type[OSError], str] = {
    FileNotFoundError: "file_not_found",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
    PermissionError: "permission_denied",
}


def _is_valid(path: str) -> bool:
    return path.startswith("/") and "\0" not in path


def _code_of(error: OSError) -> str:
    return _ERROR_CODES.get(type(error), str(error))


class RetakeSandbox(BaseSandbox):
    """Works in `plan`. Whatever changes something gets a checkpoint.

    Args:
        plan: It is neither applied nor discarded here.
        resource: The directory, container or service to work in, if not the first.
        env: Variables for every command, besides `PATH`, `HOME` and the locale.
        timeout: The seconds that a command gets, unless the model asks for others.
        output_limit: How many bytes are kept of the end of a command's output.
    """

    def __init__(
        self,
        plan: AnyPlan,
        *,
        resource: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 120,
        output_limit: int = 10 * 1024 * 1024,
    ) -> None:
        self._plan = for_asyncio(plan)
        self._resource = resource
        self._env = env
        self._timeout = timeout
        self._output_limit = output_limit

    @property
    def id(self) -> str:
        return self._plan.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return block_on(self.aexecute(command, timeout=timeout))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        # To the framework, 0 means no limit.
        seconds = self._timeout if timeout is None else timeout or None
        done = await run_tool(
            self._plan,
            command,
            env=self._env,
            timeout=seconds,
            resource=self._resource,
            output_limit=self._output_limit,
        )
        output = done.stdout + done.stderr
        if done.timed_out:
            output += f"\nThe command timed out after {seconds} seconds."
        return ExecuteResponse(output=output, exit_code=done.exit_code, truncated=done.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return block_on(self.aupload_files(files))

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [await self._upload(path, content) for path, content in files]

    async def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not _is_valid(path):
            return FileUploadResponse(path=path, error="invalid_path")
        try:
            await write_for_tool(self._plan, path, content, self._resource)
        except OSError as error:
            return FileUploadResponse(path=path, error=_code_of(error))
        return FileUploadResponse(path=path)

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return block_on(self.adownload_files(paths))

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [await self._download(path) for path in paths]

    async def _download(self, path: str) -> FileDownloadResponse:
        if not _is_valid(path):
            return FileDownloadResponse(path=path, error="invalid_path")
        try:
            content = await self._plan.read_bytes(path, resource=self._resource)
        except OSError as error:
            return FileDownloadResponse(path=path, error=_code_of(error))
        return FileDownloadResponse(path=path, content=content)
