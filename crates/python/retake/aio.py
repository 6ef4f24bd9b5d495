"""retake for asyncio. Its results and errors are those of `retake`.

    async with retake.aio.sandbox(".") as plan:
        await plan.run(["make", "test"], timeout=60)

Cancelling a task stops its operation alone. The task ends once that has tidied up.
"""

from ._plan import Plan
from ._pull import pull
from ._running import Running
from ._store import (
    doctor,
    gc,
    init,
    install_hook,
    open_plan,
    plans,
    project,
    sandbox,
    strategies,
    uninstall_hook,
    verify,
)

__all__ = [
    "Plan",
    "Running",
    "doctor",
    "gc",
    "init",
    "install_hook",
    "open_plan",
    "plans",
    "project",
    "pull",
    "sandbox",
    "strategies",
    "uninstall_hook",
    "verify",
]
