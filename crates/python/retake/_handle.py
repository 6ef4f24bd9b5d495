"""What every part of a plan's interface builds on."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ._arguments import Marks, PlanName, StoreName, StrPath
from ._decode import decode, exact_text
from ._errors import ClosedError
from ._loader import native
from ._results import PlanInfo
from ._waiting import wait


class Handle:
    def __init__(self, id: str, *, home: StrPath | None = None) -> None:
        self._store = StoreName.at(home)
        self._id = id
        # While a turn is open, what marks a checkpoint as one of its steps.
        self._turn: dict[str, str] = {}

    @property
    def _name(self) -> PlanName:
        return PlanName(self._store, self._id, self._turn)

    @property
    def id(self) -> str:
        """What the `retake` command knows the plan by, too."""
        return self._id

    @property
    def home(self) -> Path | None:
        """The directory of retake's state. `None` stands for the command's own."""
        return self._store.home

    def __repr__(self) -> str:
        return f"<retake plan {self.id}>"

    def _marks(
        self,
        label: str | None,
        metadata: Mapping[str, str] | None,
        expires: bool,
        if_changed: bool,
    ) -> Marks:
        return Marks(label, {**(metadata or {}), **self._turn}, expires, if_changed)

    async def _save_for_turn(self) -> None:
        """Saves an open turn's work as its own, before another handle saves that as the user's."""
        if self._turn:
            with suppress(ClosedError):
                await wait(native.save_step(self._name, "in a turn", self._turn))

    async def info(self) -> PlanInfo:
        """Its status and its sandboxes, with what they do not cover."""
        return decode(PlanInfo, await wait(native.info(self._name)))

    async def location(self, resource: str | None = None) -> str:
        """The path of a resource's sandbox, or its URL with the password.

        A program that works there directly is not confined as a command is.
        """
        found = await wait(native.location(self._name, resource))
        location: str = exact_text(found, "location")
        return location
