"""The wheel, its stubs, and installing it."""

import inspect
import os
import pwd
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import IS_ROOT, ROOT, TOOLS, require, require_program, sh

import retake

MAIN_JOB = """
import retake
with retake.sandbox(".") as plan:
    plan.run("echo two > app.py", check=True)
    assert open("app.py").read() == "one\\n"
    assert plan.checkpoint().created_at.year > 2000
    plan.apply()
"""

# The home in which cargo has its crates. Each test has another.
REAL_HOME = os.environ["HOME"]


@pytest.fixture
def wheel():
    require("RETAKE_TEST_WHEEL" in os.environ, "the wheel, from `cargo xtask python`")
    return Path(os.environ["RETAKE_TEST_WHEEL"])


def do_the_main_job(environment, project):
    subprocess.run([environment / "bin/python", "-c", MAIN_JOB], check=True)
    assert (project / "app.py").read_text() == "two\n"
    sh(f"{environment}/bin/retake run --apply -- touch new")
    assert (project / "new").exists()


def test_the_wheel_has_the_binary_itself_and_serves_python_3_10_on(wheel):
    assert "-cp310-abi3-" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        script = f"retake_sandbox-{retake.__version__}.data/scripts/retake"
        assert archive.read(script).startswith(b"\x7fELF")
        assert {"retake/py.typed", "retake/_native.pyi"} <= set(archive.namelist())


def test_the_wheel_works_alone_on_python_3_10(wheel, project, tmp_path):
    require((TOOLS / "python-3.10/installed").exists(), "`python-3.10`, from `.ci/install-tools`")
    environment = tmp_path / "environment"
    sh(f"{TOOLS}/python-3.10/bin/python -m venv {environment}")
    sh(f"{environment}/bin/pip install --no-index {wheel}")
    do_the_main_job(environment, project)


def test_it_installs_from_a_git_url(checkout, tmp_path):
    require_program("cargo")
    source, environment = tmp_path / "source", tmp_path / "environment"
    tracked = "git ls-files -z --cached --others --exclude-standard"
    sh(
        f"mkdir {source}; {tracked} | tar c --null -T - --ignore-failed-read | tar xC {source}",
        cwd=ROOT,
    )
    sh("git init -q; git add .; git commit -qm source", cwd=source)
    # The tools' maturin stands in for the one that pip would download.
    build = "--no-index --no-build-isolation --config-settings profile=dev"
    path = f"{TOOLS}/python/bin:{os.environ['PATH']}"
    sh(f"{TOOLS}/python/bin/python -m venv --without-pip {environment}")
    sh(
        f"python -m pip install {build} --prefix {environment} git+file://{source}",
        env={**os.environ, "HOME": REAL_HOME, "PATH": path, "CARGO_NET_OFFLINE": "true"},
    )
    do_the_main_job(environment, checkout)


def test_the_stubs_match_the_module():
    sh(f"{sys.executable} -m mypy.stubtest retake._native")


def test_users_code_is_type_checked(project):
    (project / "app.py").write_text("""
import retake

async def main() -> None:
    with retake.sandbox(".", outside="allow") as plan:
        reveal_type(plan.run("x", timeout=1).stdout)
        reveal_type(plan.run("x", text=False).stdout)
        reveal_type(plan.diff().changes[0].path)
        plan.apply(prefer="mine")
    async with retake.aio.sandbox(".") as other:
        reveal_type((await other.checkpoint("x")).label)
""")
    words = [sys.executable, "-m", "mypy", "--strict", "--no-error-summary", "app.py"]
    lines = subprocess.run(words, text=True, capture_output=True).stdout.splitlines()
    assert 'error: Argument "prefer"' in lines.pop(3)
    revealed = [line.split('"')[1].replace("builtins.", "") for line in lines]
    assert revealed == ["str", "bytes", "str", "str | None"]


def test_both_interfaces_have_the_same_operations():
    def operations(thing):
        return {name for name, _ in inspect.getmembers(thing) if not name.startswith("_")}

    assert operations(retake.Plan) == operations(retake.aio.Plan)
    assert operations(retake.Running) == operations(retake.aio.Running)
    assert set(retake.aio.__all__) <= set(retake.__all__)


def test_the_tests_pass_without_root_too():
    require(IS_ROOT, "root, to become another user")
    require_program("setpriv")
    user = pwd.getpwnam("nobody")
    # The other user cannot reach a test's own directory.
    directory = Path(sh("mktemp -d"))
    try:
        shutil.copytree(ROOT / "tests/python", directory / "tests/python")
        shutil.copy(ROOT / "pyproject.toml", directory)
        sh(f"chown -R {user.pw_uid}:{user.pw_gid} {directory}")
        files = [
            "commands",
            "files",
            "history",
            "databases",
            "pydantic_ai",
            "inspect",
            "deepagents",
        ]
        sh(
            f"setpriv --reuid {user.pw_uid} --regid {user.pw_gid} --clear-groups "
            f"{sys.executable} -m pytest -q --basetemp {directory}/tmp "
            "-m 'not needs_root and not needs_server' "
            + " ".join(f"tests/python/test_{name}.py" for name in files),
            cwd=directory,
            env={**os.environ, "HOME": str(directory), "PATH": os.defpath},
        )
    finally:
        shutil.rmtree(directory)
