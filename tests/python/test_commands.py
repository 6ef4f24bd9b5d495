"""Running commands."""

import os
import signal
from pathlib import Path

import pytest
from support import changed, is_running, wait_until

import retake


def test_streams_are_apart_as_text_or_bytes(plan):
    script = r"cat; printf '\377' >&2; exit 3"
    done = plan.run(script, input="naïve\r\n")
    assert (done.exit_code, done.stdout, done.stderr) == (3, "naïve\r\n", "\ufffd")
    done = plan.run(script, input=b"\0\xfe", text=False)
    assert (done.stdout, done.stderr) == (b"\0\xfe", b"\xff")


def test_large_streams_do_not_block_each_other(plan):
    data = os.urandom(20 << 20)
    done = plan.run("head -c 1000000 /dev/zero >&2; cat", input=data, text=False)
    assert (done.stdout == data, len(done.stderr)) == (True, 1_000_000)
    assert plan.run(["true"], input=data).exit_code == 0


def test_input_is_empty_by_default_and_arguments_stay_text(plan):
    assert plan.run(["cat"]).stdout == ""
    assert plan.run(["printf", "%s|", "$(x) y", Path("a b")]).stdout == "$(x) y|a b|"


def test_cwd_is_the_sandboxs(plan, project):
    plan.run(["mkdir", "new"])
    for cwd in ("new", project / "new", "new/../new"):
        assert plan.run("pwd -P; touch here", cwd=cwd).stdout == f"{project}/new\n"
    assert plan.run(["pwd"], cwd="/usr").stdout == "/usr\n"
    assert not (project / "new").exists()


@pytest.mark.parametrize("cwd", ["missing", "/missing"])
def test_a_command_does_not_start_elsewhere_than_its_cwd(plan, cwd):
    with pytest.raises(retake.NotFoundError, match=f"cannot start a command in {cwd}"):
        plan.run(["touch", "a"], cwd=cwd)
    assert plan.diff().changes == []


def test_env_adds_to_what_is_inherited(plan, monkeypatch):
    monkeypatch.setenv("TOKEN", "t")
    script = 'echo "$TOKEN,$A,$RETAKE_PLAN"'
    assert plan.run(script, env={"A": "a"}).stdout == f"t,a,{plan.id}\n"
    assert plan.run(script, inherit_env=False).stdout == f",,{plan.id}\n"
    assert plan.run(script, inherit_env=["TOKEN"]).stdout == f"t,,{plan.id}\n"


def test_a_command_gets_no_blocked_signal_and_no_file_of_ours(plan, project):
    with open(project / "app.py") as file:
        os.set_inheritable(file.fileno(), True)
        assert plan.run(["ls", "/proc/self/fd"]).stdout.split() == ["0", "1", "2", "3"]
    assert int(plan.run(["grep", "SigBlk", "/proc/self/status"]).stdout.split()[1], 16) == 0


def test_a_timeout_ends_grandchildren_and_keeps_output_and_work(plan):
    script = "touch a; (setsid env -i sleep 600 & echo $!); sh -c 'sleep 600 & echo $!; wait'"
    done = plan.run(script, timeout=3)
    assert (done.timed_out, done.exit_code, changed(done)) == (True, 124, [("added", "a")])
    pids = done.stdout.split()
    assert len(pids) == 2
    wait_until(lambda: not any(map(is_running, pids)))
    assert not plan.run("exit 124", timeout=float("inf")).timed_out


def test_a_background_job_neither_holds_the_command_up_nor_dies_of_its_pipe(plan):
    job = "until [ -e go ]; do sleep 0.02; done; head -c 500000 /dev/zero && touch printed"
    assert plan.run(f"({job}; exec sleep 600) & echo started").stdout == "started\n"
    plan.write_text("go", "")
    wait_until(lambda: plan.run("test -e printed", if_changed=True).exit_code == 0)
    wait_until(lambda: [it.command for it in plan.processes().processes] == [["sleep", "600"]])
    assert len(plan.kill().processes) == 1
    assert plan.processes().processes == []


def test_output_is_streamed_while_the_command_runs(plan):
    script = r"printf 'a\303'; read x; printf '\251%s' $x; read x; echo $x >&2; read x; echo rest"
    with plan.spawn(script, interactive=True) as running:
        assert next(running) == retake.Output("stdout", "a")
        running.write("b\n")
        assert next(running) == retake.Output("stdout", "éb")
        running.write(b"c\n")
        assert next(running) == retake.Output("stderr", "c\n")
        done = running.wait()
        assert (done.exit_code, done.stdout, done.stderr) == (0, "rest\n", "")
        assert list(running) == []
        with pytest.raises(retake.IoError, match="cannot write to the command"):
            running.write("late")


def test_a_slow_reader_gets_all_and_holds_the_command_back(plan):
    with plan.spawn("head -c 50000000 /dev/zero; touch done", text=False) as running:
        size = len(next(running).data)
        if size < 40_000_000:
            assert plan.run("sleep 0.5; test -e done").exit_code == 1
        assert size + sum(len(output.data) for output in running) == 50_000_000
        assert changed(running.wait()) == [("added", "done")]


def test_a_large_write_after_a_read_does_not_wait_for_the_reader(plan):
    with plan.spawn(["cat"], interactive=True, timeout=60) as running:
        running.write("a")
        assert next(running).data == "a"
        running.write("b" * 4_000_000)
        assert len(running.wait().stdout) == 4_000_000


def test_the_end_of_the_output_is_kept_under_a_limit(plan):
    done = plan.run("seq 100000; echo e >&2", output_limit=7)
    assert (done.stdout, done.stderr, done.truncated) == ("100000\n", "e\n", True)
    assert not plan.run("echo 123456", output_limit=7).truncated


def test_a_running_command_can_be_signalled_and_is_killed_by_its_block(plan):
    with plan.spawn(["sleep", "600"]) as running:
        running.signal(signal.SIGTERM)
        assert running.wait().exit_code == 143
    with plan.spawn("touch a; echo $$; sleep 600") as running:
        pid = int(next(running).data)
    assert not is_running(pid)
    assert (running.wait().exit_code, changed(running.wait())) == (137, [("added", "a")])


def test_check_raises_with_the_result(plan):
    with pytest.raises(retake.CommandError, match=r"code 2.*broken") as raised:
        plan.run("touch a; echo broken >&2; exit 2", check=True)
    assert changed(raised.value.finished) == [("added", "a")]


def test_a_command_is_recorded(plan):
    after = plan.run(["touch", "a"], label="touched", metadata={"k": "v"}).checkpoint
    assert (after.label, after.command, after.metadata) == ("touched", ["touch", "a"], {"k": "v"})
    assert plan.run(["true"], if_changed=True).checkpoint == after
    assert plan.run(["true"]).checkpoint.parent_id == after.id


def test_a_command_can_be_confined(tmp_path):
    (tmp_path / "out").mkdir()
    with retake.sandbox(".", outside="allow") as plan:
        plan.run(
            f"touch {tmp_path}/out/a {tmp_path}/b", strict=True, allow_write=[tmp_path / "out"]
        )
        assert ((tmp_path / "out/a").exists(), (tmp_path / "b").exists()) == (True, False)
        assert plan.run("grep -c eth /proc/net/dev", no_network=True).stdout == "0\n"
