"""The adapter for Deep Agents: the framework's own suite, and a real agent."""

import os
import sys

import pytest
from deepagents import create_deep_agent
from deepagents.backends import LocalShellBackend
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests
from support import changed

from retake.deepagents import RetakeSandbox

# The suite expects what earlier versions of the framework did. Its own backend fails these too.
OUTDATED = {
    "test_glob": "glob gives absolute paths",
    "test_glob_basic_pattern": "glob gives absolute paths",
    "test_glob_hidden_files_explicitly": "glob gives absolute paths",
    "test_glob_with_character_class": "glob gives absolute paths",
    "test_glob_with_question_mark": "glob gives absolute paths",
    "test_glob_with_directories": "glob lists no directories",
    "test_write_existing_file_fails": "write replaces a file",
}


@pytest.mark.anyio
class Conformance(SandboxIntegrationTests):
    @pytest.fixture
    def sandbox_backend(self, sandbox):
        return sandbox

    @pytest.fixture(autouse=True)
    def _in_the_project(self, project, request):
        self.root = f"{project}/checks/"
        if reason := OUTDATED.get(request.node.name):
            request.applymarker(pytest.mark.xfail(reason=reason))

    @property
    def sandbox_root_dir(self):
        return getattr(self, "root", "")

    @pytest.fixture(autouse=True)
    def sandbox_test_root(self, _in_the_project, request):
        return self.sandbox_path(request.node.name)


class TestConformance(Conformance):
    @pytest.fixture
    def sandbox(self, plan):
        # The suite runs `python`.
        return RetakeSandbox(plan, env={"PATH": f"{sys.prefix}/bin:{os.defpath}"})


class TestTheLocalBackendFailsThoseToo(Conformance):
    @pytest.fixture
    def sandbox(self, project):
        return LocalShellBackend(root_dir=project, virtual_mode=False, inherit_env=True)


for name in dir(Conformance):
    if name.startswith("test_") and name not in OUTDATED:
        setattr(TestTheLocalBackendFailsThoseToo, name, None)


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def test_each_tool_call_of_an_agent_gets_a_checkpoint(plan, project):
    calls = [
        ("write_file", {"file_path": f"{project}/notes", "content": "text"}),
        ("read_file", {"file_path": f"{project}/app.py"}),
        ("edit_file", {"file_path": f"{project}/app.py", "old_string": "one", "new_string": "two"}),
        ("execute", {"command": "rm notes"}),
    ]
    messages = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": name}]) for name, args in calls
    ]
    model = ScriptedModel(messages=iter([*messages, AIMessage("done")]))
    create_deep_agent(model, backend=RetakeSandbox(plan)).invoke({"messages": "Count on"})
    assert [changed(plan.diff(steps=step)) for step in plan.checkpoints()[1:]] == [
        [("added", "notes")],
        [("modified", "app.py")],
        [("deleted", "notes")],
    ]
    assert (project / "app.py").read_text() == "one\n"


def test_a_command_that_takes_too_long_says_so(plan):
    response = RetakeSandbox(plan, timeout=1).execute("sleep 600")
    assert (response.exit_code, response.output) == (
        124,
        "\nThe command timed out after 1 seconds.",
    )
