"""How many threads this process should use."""

import math
import os
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """The fast physical cores that this process may run on, within its container's share of CPU time."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    folders = [root / f"sys/devices/system/cpu/cpu{cpu}" for cpu in allowed]
    capacities = {folder: int(_read(folder / "cpu_capacity") or 1) for folder in folders}
    # Little cores have under half the capacity of big ones, and would hold every layer back.
    fast = [folder for folder, capacity in capacities.items() if capacity >= 0.6 * max(capacities.values())]
    physical = {_read(folder / "topology/thread_siblings_list") or folder for folder in fast}
    return min([len(physical), *_quotas(root)])


def _quotas(root: Path) -> list[int]:
    """The limit of each control group that the process is in, version 1 or 2, as a number of cores."""
    limits = []
    for line in _read(root / "proc/self/cgroup").splitlines() or ["0::/"]:
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / part for part in (group, *group.parents)):
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            match " ".join(_read(folder / file) for file in files).split():
                case [quota, period] if quota.isdigit():
                    limits.append(max(1, math.floor(int(quota) / int(period))))
    return limits


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
