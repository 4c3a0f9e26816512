"""How many cores this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if its container or service has a quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cpu_quotas()])


def cpu_quotas(root: Path = Path("/")) -> Iterator[int]:
    """In whole cores, the quota of each control group that holds this process."""
    for group in control_groups("cpu", root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # Versions 2 and 1.
            with suppress(OSError, ValueError):  # No quota reads "max" in version 2, and -1 in version 1.
                quota, period = (int(word) for name in names for word in (group / name).read_bytes().split())
                if quota > 0:
                    yield max(quota // period, 1)


def control_groups(controller: str, root: Path) -> Iterator[Path]:
    """With their parents, whose limits hold too. A container may see its own group at the top."""
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text(encoding="utf-8").splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                yield from (root / "sys/fs/cgroup" / controllers / folder for folder in (group, *group.parents))
