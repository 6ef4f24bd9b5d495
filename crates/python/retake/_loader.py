"""Finding the native module and the `retake` command, in this process and in a forked one."""

from __future__ import annotations

import functools
import importlib.util
import os
import shutil
import threading
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import UnavailableError

# From the package, its prefix is at most `lib/python3.X/site-packages` away.
_LEVELS_TO_PREFIX = 4


class _Module:
    """Stands for the native module.

    A fork leaves that module's threads behind, with whatever locks they held, and SQLite's record
    of the files that it has open. So a forked process loads a copy of its own, which starts afresh.
    """

    def __init__(self) -> None:
        self._module: Any = _native
        self._is_used = False
        self._lock = threading.Lock()
        os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        if self._is_used:
            self._module = None

    def __getattr__(self, name: str) -> Any:
        self._is_used = True
        if self._module is None:
            with self._lock:
                self._module = self._module or _load_copy()
        return getattr(self._module, name)


def _load_copy() -> Any:
    try:
        # It stays open, since the loader would take a later copy with the same path for this one.
        copy = os.memfd_create("retake")
        with open(_native.__file__, "rb") as source, open(copy, "wb", closefd=False) as target:
            shutil.copyfileobj(source, target)
        loader = ExtensionFileLoader(_native.__name__, f"/proc/self/fd/{copy}")
        module = importlib.util.module_from_spec(
            ModuleSpec(loader.name, loader, origin=loader.path)
        )
        loader.exec_module(module)
    except (ImportError, OSError) as cause:
        raise UnavailableError(
            f"retake cannot start again in a forked process: {cause}",
            'Start processes with `multiprocessing.get_context("spawn")`.',
        ) from cause
    return module


if TYPE_CHECKING:
    native = _native
else:
    native = _Module()


@functools.cache
def binary() -> Path:
    """The `retake` command that was installed with this package."""
    package = Path(__file__).absolute().parent
    for prefix in package.parents[:_LEVELS_TO_PREFIX]:
        command = prefix / "bin" / "retake"
        if command.is_file():
            return command.resolve()
    raise UnavailableError(
        f"the `retake` command is not installed beside {package}",
        "Run `pip install --force-reinstall retake-sandbox`.",
    )
