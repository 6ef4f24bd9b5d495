"""The adapter for Pydantic AI: the framework's own suite, and a real agent."""

import pytest
from pydantic_ai import Agent, ModelResponse, RunContext, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.workspaces import WorkspaceUnavailableError
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite
from support import IS_ROOT, changed

import retake
from retake.pydantic_ai import RetakeBackend, RetakeWorkspace


class TestConformance(WorkspaceBackendSuite):
    # A backend is given its plan, and so makes no environment on first use.
    test_concurrent_first_use_shares_one_environment = None
    # A plan cannot be closed while one of its commands runs.
    test_destroying_environment_during_command_raises_unavailable = None
    if IS_ROOT:
        # The suite would skip it. These tests run without root too.
        test_permission_denied_uses_builtin_error = None

    @pytest.fixture
    def backend(self, plan):
        return RetakeBackend(plan)

    @pytest.fixture
    def attach_backend(self):
        return lambda ref: RetakeBackend(retake.Plan(ref.id))

    @pytest.fixture
    def destructive_backend(self):
        return lambda: RetakeBackend(retake.sandbox("."))

    @pytest.fixture
    def destroy_environment(self):
        return lambda backend: retake.aio.Plan(backend.ref.id).discard()


def test_an_agents_run_is_a_turn_with_a_checkpoint_for_each_tool_call(plan, project, monkeypatch):
    monkeypatch.setenv("API_KEY", "secret")
    calls = [
        ToolCallPart("shell", {"line": "echo two$API_KEY > app.py"}),
        ToolCallPart("shell", {"line": "cat app.py"}),
        ToolCallPart("write", {"path": "notes"}),
        ToolCallPart("own_tool", {}),
        TextPart("done"),
    ]
    model = FunctionModel(lambda messages, info: ModelResponse([calls.pop(0)]))
    agent = Agent(model, capabilities=[RetakeWorkspace(plan)])

    @agent.tool
    async def shell(context: RunContext, line: str) -> str:
        return (await context.workspace.run(line, shell=True)).stdout

    @agent.tool
    async def write(context: RunContext, path: str) -> None:
        await context.workspace.write_text(path, "text")

    @agent.tool_plain
    def own_tool() -> None:
        plan.write_text("own", "text")

    assert agent.run_sync("Count on").output == "done"
    assert (plan.read_text("app.py"), (project / "app.py").read_text()) == ("two\n", "one\n")
    (turn,) = plan.turns()
    assert turn.prompt == "Count on"
    assert [changed(plan.diff(steps=step)) for step in turn.step_ids] == [
        [("modified", "app.py")],
        [("added", "notes")],
        [("added", "own")],
    ]
    plan.undo_turn()
    assert plan.diff().changes == []


@pytest.mark.anyio
async def test_a_closed_plan_is_unavailable(plan):
    backend = RetakeBackend(plan)
    plan.discard()
    with pytest.raises(WorkspaceUnavailableError):
        await backend.read_bytes("app.py")
