"""Making and finding plans, and what concerns the machine or the store as a whole.

`home` is the directory of retake's state. By default it is the command's own, which hooks use too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from ._arguments import Resource, StoreName, StrPath, absolute, as_list, as_text
from ._decode import decode
from ._errors import UnavailableError
from ._loader import native
from ._pending import enterable
from ._plan import Plan
from ._results import (
    Collected,
    Doctor,
    HookSettings,
    Initialised,
    PlanInfo,
    Support,
    Verification,
)
from ._waiting import wait

Agent = Literal["claude", "codex", "gemini", "cursor", "copilot", "opencode"]


@enterable
async def sandbox(
    *resources: StrPath | Resource,
    name: str | None = None,
    strategy: str | Mapping[str, str] | None = None,
    in_place: bool = False,
    outside: Literal["capture", "allow"] = "capture",
    network: Literal["host", "private"] | None = None,
    publish: Sequence[int] = (),
    hide: Sequence[StrPath] = (),
    exclude: Sequence[str] = (),
    include: Sequence[str] = (),
    metadata: Mapping[str, str] | None = None,
    directory: StrPath = ".",
    home: StrPath | None = None,
) -> Plan:
    """Makes a plan, with a sandbox for each resource.

    Args:
        resources: Paths, URLs or `TYPE:LOCATION`. With none, those that `retake.toml` lists, or
            else the current directory.
        name: A name to find the plan by.
        strategy: One for all resources that it serves, or one for each by its name.
        in_place: Whether to work on the originals themselves.
        outside: Whether commands' writes outside the resources are captured, or are real.
        network: Whether its commands have a network of their own.
        publish: The ports of that network to open on this machine.
        hide: Files and directories that commands cannot read.
        exclude: Patterns of paths to leave out of checkpoints, as in gitignore.
        include: Patterns of paths to cover all the same.
        metadata: Your own data.
        directory: What counts as the current directory.
        home: The directory of retake's state, if not the command's own.
    """
    if isinstance(strategy, Mapping):
        strategies = [f"{resource}={choice}" for resource, choice in strategy.items()]
    else:
        strategies = [] if strategy is None else [strategy]
    call = native.create(
        StoreName.at(home),
        absolute(directory),
        [_for_native(resource) for resource in resources],
        name,
        strategies,
        in_place,
        outside,
        network,
        as_list(publish),
        as_list(hide),
        as_list(exclude),
        as_list(include),
        dict(metadata or {}),
    )
    try:
        return await Plan._made_by(call)
    except UnavailableError as error:
        if error.resource == "outside":
            error.hint += ' Or pass `outside="allow"`, to let such writes be real.'
        raise


def _for_native(resource: StrPath | Resource) -> Resource:
    if not isinstance(resource, Resource):
        resource = Resource(resource)
    location = as_text("each resource, as an argument of its own,", resource.location)
    return replace(
        resource, location=location, env=as_list(resource.env), logins=dict(resource.logins)
    )


async def open_plan(name: str, *, home: StrPath | None = None) -> Plan:
    """The plan with this id, prefix of an id, or name."""
    return Plan._found(await wait(native.open_plan(StoreName.at(home), name)))


async def project(directory: StrPath = ".", *, home: StrPath | None = None) -> Plan:
    """The plan that `retake checkpoint` and the hooks use in `directory`.

    If there is none, this makes one that works in place on the project.
    """
    return Plan._found(await wait(native.project(StoreName.at(home), absolute(directory))))


async def plans(*, sizes: bool = False, home: StrPath | None = None) -> list[PlanInfo]:
    """Every plan, oldest first. With `sizes`, the room that each takes is measured."""
    return decode(list[PlanInfo], await wait(native.plans(StoreName.at(home), sizes)))


async def strategies(*, home: StrPath | None = None) -> list[Support]:
    """The strategies for each type of resource."""
    return decode(list[Support], await wait(native.strategies(StoreName.at(home))))


async def doctor(directory: StrPath = ".", *, home: StrPath | None = None) -> Doctor:
    """Checks what works on this machine, and for `directory`."""
    return decode(Doctor, await wait(native.doctor(StoreName.at(home), absolute(directory))))


async def verify(*, home: StrPath | None = None) -> Verification:
    """Reads the whole store back. Damage is in the result, and is no error."""
    return decode(Verification, await wait(native.verify(StoreName.at(home))))


async def gc(*, dry_run: bool = False, home: StrPath | None = None) -> Collected:
    """Drops what retention no longer keeps, and frees its room."""
    return decode(Collected, await wait(native.gc(StoreName.at(home), dry_run)))


async def init(
    directory: StrPath = ".", *, dry_run: bool = False, home: StrPath | None = None
) -> Initialised:
    """Finds a project's databases and containers, and writes them to its `retake.toml`.

    It installs no hook, and connects to no database on another host.
    """
    call = native.init(StoreName.at(home), absolute(directory), dry_run)
    return decode(Initialised, await wait(call))


async def install_hook(
    agent: Agent, directory: StrPath = ".", *, require: bool = False
) -> HookSettings:
    """Puts the hook into an agent's settings. With `require`, it blocks unsaved steps."""
    call = native.install_hook(StoreName.at(None), absolute(directory), agent, require)
    return decode(HookSettings, await wait(call))


async def uninstall_hook(agent: Agent, directory: StrPath = ".") -> HookSettings:
    """Takes the hook out of an agent's settings. The checkpoints stay."""
    call = native.uninstall_hook(StoreName.at(None), absolute(directory), agent)
    return decode(HookSettings, await wait(call))
