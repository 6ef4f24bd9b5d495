"""Reading and writing the files in a sandbox."""

import os
import sqlite3
from pathlib import Path

import pytest
from support import IS_ROOT, changed, require, require_program, sh

import retake


def read_and_write(project, **options):
    with retake.sandbox(project, **options) as plan:
        assert plan.read_text("app.py") == "one\n"
        plan.write_bytes("new/deep/data", b"\0\xff\r\n")
        plan.write_text(project / "app.py", "naïve\r\n")
        assert plan.run(["cat", "app.py", "new/deep/data"], text=False).stdout == (
            "naïve\r\n".encode() + b"\0\xff\r\n"
        )
        plan.run("echo made > made")
        assert plan.read_bytes("made") == b"made\n"
        is_isolated = not options.get("in_place") and options["strategy"] != "none"
        assert (project / "new").exists() != is_isolated
        plan.apply()
    assert (project / "app.py").read_bytes() == "naïve\r\n".encode()


@pytest.mark.parametrize("outside", ["capture", "allow"])
@pytest.mark.parametrize(
    "strategy", ["filesystem_copy", "git_worktree", "overlay", "snapshot", "none"]
)
def test_every_strategy(checkout, strategy, outside):
    read_and_write(checkout, strategy=strategy, outside=outside)


def test_in_place(project):
    read_and_write(project, in_place=True)


@pytest.mark.needs_root
def test_copy_on_write(tmp_path):
    require(IS_ROOT, "root, to mount")
    require_program("mkfs.btrfs")
    disk = tmp_path / "disk"
    sh("mkdir disk; truncate -s 200M image; mkfs.btrfs -q image; mount image disk", cwd=tmp_path)
    try:
        sh(f"cp -r {tmp_path}/project {disk}")
        read_and_write(disk / "project", strategy="copy_on_write", home=disk / "state")
    finally:
        sh(f"umount --lazy {disk}")


def test_beside_a_transaction(project, tmp_path):
    sqlite3.connect(tmp_path / "db").execute("CREATE TABLE t (a)").connection.close()
    with retake.sandbox(tmp_path / "db", ".", strategy={"db": "transaction_rollback"}) as plan:
        plan.write_text("a", "a")
        assert plan.read_text("a") == "a"
        with pytest.raises(retake.UnsupportedError, match="no file can be written in `db`"):
            plan.write_text("a", "a", resource="db")
    assert not (project / "a").exists()


def test_a_write_through_a_symlink_reaches_no_original(project):
    (project / "to_original").symlink_to(project / "app.py")
    (project / "to_home").symlink_to(Path.home() / ".profile")
    with retake.sandbox(".") as plan:
        plan.write_text("to_original", "two")
        plan.write_text("to_home", "three")
        assert plan.read_text("app.py") == "two"
        assert plan.read_text(Path.home() / ".profile") == "three"
        assert (project / "app.py").read_text() == "one\n"
        assert not (Path.home() / ".profile").exists()


@pytest.mark.parametrize("name", ["-", "-n", "a b", "$(touch x)", "a\nb", os.fsdecode(b"\xff")])
def test_any_name_will_do(plan, name):
    plan.write_text(name, "text")
    assert plan.read_text(name) == "text"
    (change,) = plan.diff().changes
    assert change.path == name
    assert changed(plan.rollback("base", paths=change)) == [("deleted", name)]


def test_failures_are_those_of_open(project):
    (project / ".env").write_text("secret")
    with retake.sandbox(".", hide=[".env"]) as plan:
        plan.run("mkdir folder; mkfifo pipe")
        for path, kind in [
            ("folder", IsADirectoryError),
            ("app.py/below", NotADirectoryError),
            (".env", PermissionError),
            ("pipe", OSError),
        ]:
            with pytest.raises(kind, match=path):
                plan.read_bytes(path)
            with pytest.raises(kind, match=path):
                plan.write_bytes(path, b"x")
        with pytest.raises(FileNotFoundError):
            plan.read_bytes("missing")
        with pytest.raises(retake.NotFoundError, match="Did you mean `project`"):
            plan.read_bytes("app.py", resource="projet")


def test_files_make_no_checkpoint_and_can_be_read_from_one(plan):
    plan.write_text("app.py", "two\n")
    assert plan.read_bytes("app.py", limit=2) == b"tw"
    assert plan.read_text("app.py", checkpoint="base") == "one\n"
    assert len(plan.checkpoints()) == 1


def test_reading_a_file_does_not_give_the_callers_variables_away(plan, monkeypatch):
    monkeypatch.setenv("API_KEY", "secret")
    assert b"RETAKE_PLAN" in plan.read_bytes("/proc/self/environ")
    assert b"API_KEY" not in plan.read_bytes("/proc/self/environ")
