"""The adapter for Inspect: the framework's own suite, and a real eval."""

import inspect_ai
import pytest
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox
from inspect_ai.util._sandbox import self_check
from support import IS_ROOT

import retake
from retake.inspect_ai import RetakeConfig, RetakeSandboxEnvironment

# These add users to the machine, and a plan's commands run as one user.
LEFT_OUT = ["test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"]
# Root may do what these expect to be denied. These tests run without root too.
NEED_NO_ROOT = [
    "test_read_file_not_allowed",
    "test_write_binary_file_without_permissions",
    "test_write_text_file_without_permissions",
]


@pytest.mark.anyio
@pytest.mark.parametrize("name", [name for name in self_check.__all__ if name not in LEFT_OUT])
async def test_conformance(plan, name, request):
    if IS_ROOT and name in NEED_NO_ROOT:
        request.applymarker(pytest.mark.xfail(reason="root is denied nothing"))
    await getattr(self_check, name)(RetakeSandboxEnvironment(plan))


@scorer(metrics=[accuracy()])
def has_counted_on():
    async def score(state, target):
        return Score(value=await sandbox().read_file("app.py") == "one\ntwo\n")

    return score


def scripted(messages, tools, tool_choice, config):
    if messages[-1].role == "tool":
        output = ModelOutput.from_content("mockllm/model", "done")
    else:
        output = ModelOutput.for_tool_call(
            "mockllm/model", "bash", {"command": "echo two >> app.py"}
        )
    # Otherwise the mock would download a tokeniser.
    output.usage = ModelUsage()
    return output


@pytest.mark.parametrize("by_name", [True, False])
def test_each_sample_of_an_eval_gets_a_plan(project, tmp_path, by_name):
    task = inspect_ai.Task(
        dataset=[Sample("Count on", files={"given": "text"}) for _ in range(3)],
        solver=[use_tools(bash()), generate()],
        scorer=has_counted_on(),
        sandbox=inspect_ai.util.SandboxEnvironmentSpec(
            "retake", str(project) if by_name else RetakeConfig(strategy="overlay")
        ),
    )
    model = get_model("mockllm/model", custom_outputs=scripted)
    (log,) = inspect_ai.eval(task, model=model, log_dir=str(tmp_path / "logs"), display="none")
    assert log.status == "success", log.error
    assert [sample.score.value for sample in log.samples] == [True] * 3
    assert (project / "app.py").read_text() == "one\n"
    for sample in log.samples:
        plan = retake.open_plan(sample.store["retake_plan"])
        assert plan.info().status == "discarded"
        assert [change.path for change in plan.diff().changes] == ["app.py", "given"]
        assert len(plan.checkpoints()) == 3
