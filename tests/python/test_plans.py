"""Making, finding and closing plans."""

import dataclasses
import pickle
import socket
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from support import COMMAND, changed, command, is_running, python, require, sh, wait_until

import retake


def test_the_main_job(project):
    with retake.sandbox(".") as plan:
        done = plan.run(["sh", "-c", "echo two > app.py; echo out; echo err >&2"], timeout=60)
        assert (done.exit_code, done.stdout, done.stderr) == (0, "out\n", "err\n")
        mark = plan.checkpoint("good")
        plan.run(["rm", "app.py"])
        assert changed(plan.rollback(mark)) == [("added", "app.py")]
        assert [change.path for change in plan.diff().changes] == ["app.py"]
        assert (project / "app.py").read_text() == "one\n"
        assert plan.apply().status == "applied"
    assert (project / "app.py").read_text() == "two\n"


def test_leaving_the_block_ends_its_processes_and_discards_but_loses_nothing(project):
    def fail_in(plan):
        with plan:
            pids.append(
                int(plan.run("echo work > new; setsid sleep 600 >&- 2>&- & echo $!").stdout)
            )
            raise KeyError

    pids = []
    plan = retake.sandbox(".")
    with pytest.raises(KeyError):
        fail_in(plan)
    assert plan.info().status == "discarded"
    assert not is_running(pids[0])
    assert not (project / "new").exists()
    with plan.fork() as again:
        assert again.read_text("new") == "work\n"


def test_a_plan_that_was_only_opened_is_not_discarded_by_a_block(project):
    plan = retake.project()
    (project / "app.py").write_text("a week of work\n")
    with pytest.raises(retake.UnsupportedError, match="would discard it"), plan:
        pass
    assert (project / "app.py").read_text() == "a week of work\n"


def test_writes_outside_are_captured_by_default(plan):
    profile = Path.home() / ".profile"
    assert changed(plan.run("echo x > ~/.profile")) == [("added", str(profile))]
    assert not profile.exists()
    plan.apply()
    assert profile.read_text() == "x\n"


def test_writes_outside_can_be_allowed():
    with retake.sandbox(".", outside="allow") as plan:
        plan.run("echo x > ~/.profile")
    assert (Path.home() / ".profile").exists()


def test_where_writes_cannot_be_captured_the_error_names_the_option():
    script = """
import ctypes, os, sys
libc, uid, gid = ctypes.CDLL(None), os.geteuid(), os.getegid()
assert libc.unshare(0x10000000) == 0  # CLONE_NEWUSER
for path, text in [
    ("self/setgroups", "deny"), ("self/uid_map", f"1 {uid} 1"), ("self/gid_map", f"1 {gid} 1"),
    ("sys/user/max_user_namespaces", "0"), ("sys/user/max_mnt_namespaces", "0"),
]:
    with open(f"/proc/{path}", "w") as file:
        file.write(text)
import retake
try:
    retake.sandbox(".")
except retake.UnavailableError as error:
    print(error)
with retake.sandbox(".", outside="allow") as plan:
    print(plan.run("echo ran").stdout, len(retake.plans()))
"""
    printed = python(script)
    assert printed.startswith("writes outside cannot be captured")
    assert printed.endswith('Or pass `outside="allow"`, to let such writes be real.\nran\n 1\n')


def test_the_command_sees_the_same_plans(project):
    plan = retake.sandbox(".", name="ours")
    plan.write_text("a", "a")
    assert [it["path"] for it in command("plan", "diff", "ours")["changes"]] == ["a"]
    theirs = command("plan", "new", "--name", "theirs")["id"]
    command("plan", "exec", "theirs", "--", "touch", "b")
    assert changed(retake.open_plan("theirs").diff()) == [("added", "b")]
    assert [info.id for info in retake.plans()] == [plan.id, theirs]
    assert command("checkpoint")["plan_id"] == retake.project().id


def test_info_has_what_was_asked_for(project, tmp_path):
    (tmp_path / "data").mkdir()
    (project / ".env").write_text("secret")
    data = retake.Resource(tmp_path / "data", name="assets", env=["ASSETS"])
    options = {"hide": [".env"], "exclude": ["*.log"], "metadata": {"task": "7"}}
    with retake.sandbox(project, data, strategy={"assets": "overlay"}, **options) as plan:
        info = plan.info()
        assert [it.name for it in info.sandboxes] == ["project", "assets", "outside"]
        assert info.sandboxes[1].strategy == "overlay"
        assert (info.outside, info.hide) == ("capture", [str(project / ".env")])
        assert info.metadata["task"] == "7"
        assert abs(datetime.now(timezone.utc) - info.created_at) < timedelta(hours=1)
        done = plan.run('cat .env; touch a.log "$ASSETS/logo"')
        assert (done.stdout, changed(done)) == ("", [("added", "logo")])
        assert Path(plan.location("project"), "a.log").exists()


def test_without_resources_it_takes_those_of_the_config(project, tmp_path, monkeypatch):
    (project / "src").mkdir()
    (project / "retake.toml").write_text('[[resource]]\nlocation = "src"\n')
    monkeypatch.chdir("/")
    with retake.sandbox(directory=project) as plan:
        assert plan.info().sandboxes[0].original == str(project / "src")


def test_forks_merge_into_their_parent(plan):
    with plan.fork(name="one") as one, plan.fork() as two:
        one.write_text("one", "1")
        two.write_text("two", "2")
        assert changed(plan.diff(one.checkpoint(), two.checkpoint())) == [
            ("deleted", "one"),
            ("added", "two"),
        ]
        one.apply(into=plan)
        assert changed(two.update(parent=plan)) == [("added", "one")]
        assert two.info().parent_id == plan.id
    assert changed(plan.diff()) == [("added", "one")]


def test_each_private_network_has_its_own_port():
    checks = {check.name: check for check in retake.doctor().checks}
    require(checks["--network private"].available, "a private network")
    server = "python3 -m http.server 8000 >/dev/null 2>&1 &"

    def answer(port):
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(b"GET /name HTTP/1.0\r\n\r\n")
            return connection.makefile("rb").read().rpartition(b"\n")[2]

    is_up = ["python3", "-c", "import socket; socket.create_connection(('127.0.0.1', 8000))"]
    with retake.sandbox(".", network="private", publish=[8000]) as one, one.fork() as two:
        for plan in (one, two):
            plan.write_text("name", plan.id)
            plan.run(server)
            wait_until(lambda plan=plan: plan.run(is_up).exit_code == 0)
        assert [answer(it.ports()[0].host_port).decode() for it in (one, two)] == [one.id, two.id]


def test_results_and_handles_are_plain(plan):
    done = plan.run("touch a")
    for value in (done, plan.info(), plan.diff(patches=True), plan.apply(dry_run=True)):
        assert pickle.loads(pickle.dumps(value)) == value
        assert isinstance(dataclasses.asdict(value), dict)
    assert changed(pickle.loads(pickle.dumps(plan)).diff()) == [("added", "a")]


def test_a_store_of_ones_own_is_apart_and_may_be_replaced(tmp_path):
    home = tmp_path / "other"
    for _ in range(2):
        with retake.sandbox(".", home=home) as plan:
            assert [info.id for info in retake.plans(home=home)] == [plan.id]
        sh(f"rm -r {home}")
    assert retake.plans() == []


def test_upkeep(plan):
    reports = []
    retake.on_progress(reports.append)
    try:
        plan.write_bytes("large", bytes(range(256)) * 4096)
        plan.checkpoint()
    finally:
        retake.on_progress(None)
    assert sum(it.bytes for it in reports if it.phase == "saving") >= 1 << 20
    assert (retake.verify().ok, retake.verify().checkpoints) == (True, 2)
    assert retake.plans(sizes=True)[0].size_bytes > 0
    plan.purge()
    assert retake.gc().freed_bytes > 0
    assert retake.plans() == []


def test_the_machine_is_described():
    assert (
        "overlay" in {it.resource_type: it for it in retake.strategies()}["fs-directory"].strategies
    )
    assert dataclasses.asdict(retake.doctor())["checks"] == command("doctor")["checks"]


def test_a_project_is_set_up_with_a_hook_that_runs_the_command(checkout):
    assert retake.init(dry_run=True).plan_id is None
    assert not (checkout / "retake.toml").exists()
    assert retake.init().plan_id == retake.project().id
    installed = retake.install_hook("claude")
    assert str(Path(COMMAND).parent) in installed.settings.read_text()
    assert [(it.agent, it.is_installed) for it in retake.project().hooks()] == [("claude", True)]
    assert retake.uninstall_hook("claude").changed
