"""Pulling a plan from a remote."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

from ._arguments import Pulling, RemoteName, StoreName, StrPath, as_list, as_text
from ._loader import native
from ._pending import enterable
from ._plan import Plan
from ._results import Pushed

Places = StrPath | Mapping[str, StrPath] | None


@enterable
async def pull(
    plan: Pushed | str,
    remote: str | None = None,
    *,
    at: Places = None,
    without: Sequence[str] = (),
    name: str | None = None,
    in_place: bool = False,
    outside: Literal["capture", "allow"] = "capture",
    key_file: StrPath | None = None,
    encrypt: bool = True,
    home: StrPath | None = None,
) -> Plan:
    """Makes a plan from one that was pushed.

    Args:
        plan: What `push` has returned, to start at that checkpoint. Or a plan's id or name, to get
            all of its history.
        remote: For an id or a name. The default is `remote.url` in config.
        at: Where each resource is here, by its name, or the location of the only one. A resource
            that does not exist is made.
        without: The names of resources to leave out.
        name: A name for the new plan, instead of the pushed plan's.
        in_place: Whether to work on the originals themselves.
        outside: Whether commands' writes outside the resources are captured, or are real.
        key_file: The file with the password, if that is not in `RETAKE_REMOTE_PASSWORD`.
        encrypt: `False` for a remote that is not encrypted.
        home: The directory of retake's state, if not the command's own.
    """
    checkpoint = None
    if isinstance(plan, Pushed):
        checkpoint = plan.checkpoint_id
        remote = remote or plan.remote
        key_file = key_file or plan.key_file
        encrypt = encrypt and plan.encrypt
        plan = plan.plan_id
    pulling = Pulling(locations(at), as_list(without), checkpoint, name, in_place, outside)
    return await start_pull(plan, RemoteName.of(remote, key_file, encrypt), pulling, home)


async def start_pull(plan: str, remote: RemoteName, pulling: Pulling, home: StrPath | None) -> Plan:
    return await Plan._made_by(native.pull(StoreName.at(home), remote, plan, pulling))


def locations(at: Places) -> list[str]:
    """As `--at` takes them."""
    if at is None:
        return []
    if isinstance(at, Mapping):
        return [f"{name}={as_text('a location', location)}" for name, location in at.items()]
    return [as_text("`at`", at)]
