"""Builds the wheel with maturin, which by itself puts either a module or a program in one.

This builds the `retake` command first, and leaves it where maturin takes a wheel's scripts from. So
the command is the binary itself, and starts no Python.
"""

from __future__ import annotations

import json
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin

Settings = Mapping[str, Any] | None

# As in pyproject.toml.
SCRIPTS = Path("target/wheel-data/scripts")
PROGRAM = "retake-for-wheel"


def _build_command(profile: str) -> Path:
    if shutil.which("cargo") is None:
        raise SystemExit("Building retake needs Rust and a C compiler. Install both, or a wheel.")
    cargo = ["cargo", "build", "--locked", "--package", "retake-python", "--bin", PROGRAM]
    cargo += ["--features", "wheel", "--profile", profile]
    cargo += ["--message-format", "json-render-diagnostics"]
    printed = subprocess.run(cargo, check=True, stdout=subprocess.PIPE, text=True).stdout
    messages = [json.loads(line) for line in printed.splitlines()]
    (built,) = (message["executable"] for message in messages if message.get("executable"))
    return Path(built)


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """The setting `profile` names cargo's profile."""
    settings = dict(config_settings or {})
    profile = settings.pop("profile", "release")
    SCRIPTS.mkdir(parents=True, exist_ok=True)
    subprocess.run(["strip", "-o", SCRIPTS / "retake", _build_command(profile)], check=True)
    arguments = [*maturin.get_maturin_pep517_args(settings), "--profile", profile]
    return maturin.build_wheel(wheel_directory, {"build-args": arguments}, metadata_directory)


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    SCRIPTS.mkdir(parents=True, exist_ok=True)
    return maturin.build_sdist(sdist_directory, config_settings)
