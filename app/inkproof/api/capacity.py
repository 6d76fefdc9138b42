"""The worker count that the host or container supports, and the allocator settings that keep a worker in budget."""

import ctypes
import platform
import sys
from pathlib import Path

import psutil
from joblib import cpu_count

WORKER_MEMORY_BYTES = 750 * 2**20  # the models, the template cache, and the largest uploads during decoding
MAX_WORKERS = 16  # further cores go to threads, which keeps PostgreSQL's default of 100 connections sufficient

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def get_default_worker_count() -> int:
    """Return one worker per core, since the GIL limits a process to about one. Return 1 on Windows."""
    if sys.platform == "win32":  # processes that accept on a shared socket can hang there
        return 1
    return compute_worker_count(cpu_count(), min([psutil.virtual_memory().available, *read_memory_limits()]))


def compute_worker_count(core_count: int, memory_bytes: int) -> int:
    return max(1, min(core_count, memory_bytes // WORKER_MEMORY_BYTES, MAX_WORKERS))


def read_memory_limits(
    cgroup_root: Path = Path("/sys/fs/cgroup"), membership_file: Path = Path("/proc/self/cgroup")
) -> list[int]:
    """Return the limits, in bytes, of this process's cgroup and its ancestors, for cgroups v1 and v2."""
    lines = membership_file.read_text().splitlines() if membership_file.exists() else []
    cgroups = [Path(line.split(":", 2)[2].lstrip("/")) for line in lines]
    directories = {directory for cgroup in cgroups for directory in (cgroup, *cgroup.parents)}
    files = [cgroup_root / directory / "memory.max" for directory in directories]
    files += [cgroup_root / "memory" / directory / "memory.limit_in_bytes" for directory in directories]
    limits = [file.read_text().strip() for file in files if file.is_file()]
    return [int(limit) for limit in limits if limit != "max"]


def configure_allocator() -> None:
    """Make glibc return blocks over 8 MB to the system, and use one arena. Call it before any thread starts.

    By default glibc raises its mmap threshold up to 32 MB after a large block is freed, and retains such blocks in
    each thread's arena. Typical images stay below the fixed thresholds, so their memory is still reused.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 8 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 16 * 2**20)
        mallopt(_M_ARENA_MAX, 1)
