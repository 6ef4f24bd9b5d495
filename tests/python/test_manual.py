"""The examples in docs/python.md run as they are written."""

import re
import subprocess
import sys

import pytest
from support import ROOT, python, sh

BLOCKS = re.findall(
    r"^```(?:python|ini)\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.M | re.S
)
# A block whose first line is a comment is a file of the Django project, and that comment names it.
FILES = {block.split()[1]: block for block in BLOCKS if block.startswith("# ")}
SCRIPTS = [block for block in BLOCKS if not block.startswith("# ")]
OUTCOMES = {
    "codemod": {"app.py": "two\n"},
    "commands": {"app.py": "one\n"},
    "tool loop": {"app.py": "two\n", "NEWS": "Done\n"},
    "best of N": {"app.py": "two\n"},
    "cluster": {"app.py": "two\n"},
}


@pytest.mark.parametrize(
    ("script", "outcome"), list(zip(SCRIPTS, OUTCOMES.values(), strict=True)), ids=OUTCOMES
)
def test_a_script(project, tmp_path, script, outcome):
    (project / "Makefile").write_text("test:\n\t! grep broken app.py\n")
    (project / "codemod").write_text("#!/bin/sh\nsed -i s/one/two/ app.py\n")
    (project / "codemod").chmod(0o755)
    python(script)
    files = [path for path in project.iterdir() if path.name not in ("Makefile", "codemod")]
    assert {path.name: path.read_text() for path in files} == outcome
    (tmp_path / "example.py").write_text(script)
    sh(f"{sys.executable} -m mypy --strict example.py", cwd=tmp_path)


def test_the_django_suite(project):
    sh(f"{sys.executable} -m django startproject shop . && {sys.executable} manage.py migrate")
    for name, text in FILES.items():
        (project / name).write_text(text)
    dump = "import sqlite3; print(*sqlite3.connect('db.sqlite3').iterdump())"
    before = python(dump)
    printed = subprocess.check_output([sys.executable, "-m", "pytest", "-q"], text=True)
    assert "3 passed" in printed
    assert python(dump) == before
    assert not (project / "users.json").exists()
