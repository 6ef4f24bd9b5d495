"""Containers, volumes and compose projects."""

import shutil
import subprocess
import tempfile
import uuid

import pytest
from support import require, require_program, sh

import retake

pytestmark = pytest.mark.needs_server

IDLE = "trap exit TERM; sleep 600 & wait"


@pytest.fixture(scope="module")
def image():
    require_program("docker")
    require_program("busybox")
    require(subprocess.run(["docker", "info"], capture_output=True).returncode == 0, "Docker")
    name = f"retake-test-{uuid.uuid4().hex[:8]}"
    with tempfile.TemporaryDirectory() as root:
        sh(f"chmod 755 .; mkdir bin; cp {shutil.which('busybox')} bin", cwd=root)
        sh(
            "for name in sh cat head mkdir tee sleep grep; do ln -s busybox bin/$name; done",
            cwd=root,
        )
        sh(f"tar c . | docker import - {name}", cwd=root)
    yield name
    sh(f"docker rmi {name}")


@pytest.fixture
def web(image):
    name = f"{image}-{uuid.uuid4().hex[:4]}"
    sh(f"docker run -d --name {name} --network none -v {name}:/data {image} sh -c '{IDLE}'")
    sh(f"docker exec {name} sh -c 'echo one > /data/file'")
    yield name
    sh(f"docker rm -f {name}; docker volume rm {name}")


def test_commands_and_files_in_a_container(web):
    with retake.sandbox(f"container:{web}") as plan:
        plan.write_text("/data/new/file", "two")
        done = plan.run("pwd; cat file - ; echo $A", cwd="data/new", input="3", env={"A": "4"})
        assert done.stdout == "/data/new\ntwo34\n"
        assert plan.read_text("/data/file") == "one\n"
        with pytest.raises(FileNotFoundError):
            plan.read_text("/missing")
        assert plan.run("sleep 600", timeout=2).timed_out
        assert sh(f"docker exec {web} sh -c 'echo /data/*'") == "/data/file"
        plan.apply()
    assert sh(f"docker exec {web} cat /data/new/file") == "two"


def test_a_volume_is_read(web):
    with retake.sandbox(f"volume:{web}") as plan:
        assert plan.read_text("file") == "one\n"
        with pytest.raises(retake.UnsupportedError, match="a container that mounts it"):
            plan.write_text("file", "two")


def test_a_service_of_a_compose_project(image, project):
    require_program("docker-compose")
    (project / "docker-compose.yml").write_text(
        f"services:\n  app:\n    image: {image}\n    command: [sh, -c, '{IDLE}']\n"
    )
    compose = f"docker-compose -p {image}"
    try:
        sh(f"{compose} up -d")
        with retake.sandbox(".", f"compose:{image}") as plan:
            plan.write_text("/note", "text", resource="app")
            assert plan.run(["cat", "/note"], resource="app").stdout == "text"
            assert sh(f"{compose} exec -T app sh -c 'echo /no*'") == "/no*"
    finally:
        sh(f"{compose} down")
