"""What operations return. Each is a plain value, which can be compared and pickled."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import AnyStr, Generic, Literal

SqlValue = bool | int | float | str | bytes | None
Status = Literal["active", "applied", "reverted", "discarded", "errored"]


@dataclass(frozen=True)
class Counts:
    """How many paths were added, modified and deleted."""

    added: int
    modified: int
    deleted: int


@dataclass(frozen=True)
class RowCounts:
    """How many rows of a table differ."""

    added: int
    changed: int
    deleted: int


@dataclass(frozen=True)
class LineCounts:
    """How many lines of a file differ."""

    added: int
    deleted: int


@dataclass(frozen=True)
class Line:
    """One line of a hunk, with its line break if it has one."""

    kind: Literal["added", "deleted", "unchanged"] = field(metadata={"key": "change"})
    text: str


@dataclass(frozen=True)
class Hunk:
    """Changed lines that lie close together. `id` selects them in `Plan.revert`."""

    id: str
    old_start: int
    new_start: int
    lines: list[Line]


@dataclass(frozen=True)
class RowValue:
    """One value of a changed row, as SQL spells it. A long one is cut short."""

    column: str
    value: str


@dataclass(frozen=True)
class ChangedRow:
    """A row before and after. `id` selects it in `Plan.revert`, if its table has a key."""

    id: str | None
    old: list[RowValue] | None
    new: list[RowValue] | None


@dataclass(frozen=True)
class Change:
    """A file or a table that differs."""

    resource: str
    path: str
    """From the resource's root. In the resource `outside` it is absolute."""
    kind: Literal["added", "modified", "deleted"] = field(metadata={"key": "change"})
    detail: str | None = None
    rows: RowCounts | None = None
    derived: bool = False
    """Whether a tool makes the file from others, as with bytecode."""
    renamed_from: str | None = None
    """In a diff, the deleted file that this added one was renamed from."""
    lines: LineCounts | None = None
    """This field and those below are filled only by `diff(patches=True)`."""
    patch: str | None = None
    hunks: list[Hunk] = field(default_factory=list)
    changed_rows: list[ChangedRow] = field(default_factory=list)


@dataclass(frozen=True)
class Diff:
    """What differs between two states. `notes` are sentences that the user should read."""

    changes: list[Change]
    notes: list[str]


@dataclass(frozen=True)
class Coverage:
    """Where a checkpoint's resource was saved from, and what no rollback takes back there."""

    name: str
    location: str
    not_covered: list[str]


@dataclass(frozen=True)
class Checkpoint:
    """The state of all of a plan's sandboxes at one moment."""

    id: str
    plan_id: str
    parent_id: str | None
    label: str | None
    created_at: datetime | None
    trigger: str
    side: Literal["sandbox", "original"]
    command: list[str] | None
    exit_code: int | None
    counts: Counts | None
    """What has changed since the parent."""
    follows_gap: bool
    """Whether retention has dropped the checkpoints between the parent and this one."""
    metadata: dict[str, str]
    sandboxes: list[Coverage]
    author: Literal["user", "agent", "command"] | None = None


@dataclass(frozen=True)
class Turn:
    """All that an agent has done for one prompt."""

    agent: str | None
    session_id: str
    prompt: str | None
    checkpoint_id: str | None
    """The checkpoint that marks its start."""
    step_ids: list[str]
    is_undone: bool


@dataclass(frozen=True)
class Outcome:
    """What a rollback, revert, apply, update or discard did, or in a dry run would do."""

    plan_id: str
    status: Status
    checkpoint_id: str | None
    saved_checkpoint_id: str | None
    """The checkpoint that has what was replaced."""
    dry_run: bool
    changes: list[Change]
    notes: list[str]

    def __getstate__(self) -> dict[str, object]:
        # What a dry run has seen is of use only in this process.
        return {name: value for name, value in vars(self).items() if name != "_seen"}


@dataclass(frozen=True)
class Finished(Generic[AnyStr]):
    """How a command ended."""

    exit_code: int
    """As in a shell, 128 plus the signal if one has ended it. After a timeout, 124."""
    stdout: AnyStr
    stderr: AnyStr
    timed_out: bool
    truncated: bool
    """Whether the start of its output was dropped, because of `output_limit`."""
    checkpoint: Checkpoint | None
    changes: list[Change]
    """What changed in the sandboxes while it ran."""
    notes: list[str]


@dataclass(frozen=True)
class Output(Generic[AnyStr]):
    """A piece of what a running command has printed. It need not be a whole line."""

    stream: Literal["stdout", "stderr"]
    data: AnyStr


@dataclass(frozen=True)
class Rows:
    """The result of one SQL statement."""

    columns: list[str]
    rows: list[tuple[SqlValue, ...]]
    rows_affected: int


@dataclass(frozen=True)
class Bisection:
    """Where a command began to fail. It could not test the `skipped` checkpoints between."""

    first_failing: Checkpoint
    last_passing: Checkpoint
    skipped: list[Checkpoint]


@dataclass(frozen=True)
class PassedOver:
    """A preferred strategy that could not run."""

    strategy: str
    reason: str


@dataclass(frozen=True)
class SandboxInfo:
    """The sandbox of one resource."""

    name: str
    resource_type: str
    strategy: str
    original: str
    location: str
    reachable: bool
    """Whether `location` can be used outside the plan's commands."""
    not_covered: list[str]
    passed_over: list[PassedOver]


@dataclass(frozen=True)
class PlanInfo:
    """A plan at one moment."""

    id: str
    name: str | None
    status: Status
    in_place: bool
    created_at: datetime | None
    head_checkpoint_id: str | None
    sandboxes: list[SandboxInfo]
    outside: Literal["allow", "capture"]
    network: Literal["host", "private"]
    metadata: dict[str, str]
    hide: list[str] = field(default_factory=list)
    parent_id: str | None = None
    size_bytes: int | None = None
    sandbox_bytes: int | None = None
    unknown: str | None = None
    """Why this build leaves the plan alone, if it does not know its type."""


@dataclass(frozen=True)
class Process:
    """A process that one of a plan's commands has started."""

    pid: int
    command: list[str]
    started_at: datetime | None


@dataclass(frozen=True)
class Container:
    """A container that one of a plan's commands has started on its sandboxes."""

    id: str
    name: str
    image: str
    created_at: datetime | None


@dataclass(frozen=True)
class Processes:
    """What is running in a plan, or was killed there."""

    processes: list[Process]
    containers: list[Container]


@dataclass(frozen=True)
class Port:
    """A plan's `port`, which is `host_port` at 127.0.0.1 on this machine."""

    resource: str | None
    service: str | None
    port: int
    host_port: int


@dataclass(frozen=True)
class Support:
    """The strategies that serve one type of resource, in order of preference."""

    resource_type: str
    strategies: list[str]


@dataclass(frozen=True)
class Check:
    """Whether a strategy, a type of resource or a way to confine commands works here."""

    name: str
    needs: str
    available: bool
    reason: str | None
    hint: str | None


@dataclass(frozen=True)
class Doctor:
    """What works on this machine, for the directory at `location`."""

    location: Path
    resource_type: str
    default_strategy: str | None
    checks: list[Check]


@dataclass(frozen=True)
class Damage:
    """A saved state that cannot be restored whole."""

    plan_id: str
    checkpoint_id: str | None
    reason: str


@dataclass(frozen=True)
class Verification:
    """What reading the whole store has found."""

    ok: bool
    damage: list[Damage]
    checkpoints: int
    objects: int
    leftover_bytes: int


@dataclass(frozen=True)
class Collected:
    """What a collection has removed, or would remove."""

    dry_run: bool
    dropped_checkpoints: list[str]
    removed_plans: list[str]
    freed_bytes: int
    stored_bytes: int
    notes: list[str]


@dataclass(frozen=True)
class Pushed:
    """A checkpoint on a remote. It is small, can be pickled, and holds no password."""

    remote: str
    plan_id: str
    checkpoint_id: str
    sent_bytes: int
    notes: list[str]
    key_file: Path | None = None
    encrypt: bool = True


@dataclass(frozen=True)
class ProposedResource:
    """A resource that `init` has found. With a `problem`, it is written as a comment."""

    location: str
    problem: str | None


@dataclass(frozen=True)
class Initialised:
    """What `init` has written to `config`, or would write."""

    config: Path
    text: str
    resources: list[ProposedResource]
    agents: list[str]
    """Those that are in use, and lack the hook."""
    notes: list[str]
    dry_run: bool
    plan_id: str | None


@dataclass(frozen=True)
class HookSettings:
    """The settings files that a hook was put into, or taken out of."""

    changed: bool
    settings: Path
    main_checkout_settings: Path | None = None


@dataclass(frozen=True)
class HookStatus:
    """One agent's hook in a plan."""

    agent: str
    is_installed: bool
    is_outdated: bool
    obstacle: str | None
    last_ran_at: datetime | None


@dataclass(frozen=True)
class Progress:
    """The work that this process has done since the last report."""

    phase: str
    """`saving`, `writing`, `checking`, `sending` or `receiving`."""
    entries: int
    bytes: int
