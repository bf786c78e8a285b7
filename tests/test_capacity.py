"""The limits of a batch job or a container, read from a made-up /proc and /sys/fs/cgroup."""

import os
import subprocess
import sys

import pytest

from wapyti import capacity
from wapyti.compiled.threads import Team
from wapyti.errors import ResourceError

linux = pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")
LEVELS = "", "slurm", "slurm/job", "slurm/job/step"  # the process is in the last
MEMORY = 64 << 30


def version_1(cores, memory):
    return {
        "cpu.cfs_quota_us": int(cores * 100_000) if cores else -1,
        "cpu.cfs_period_us": 100_000,
        "memory.limit_in_bytes": memory or 9223372036854771712,
        "memory.usage_in_bytes": 4096,
        "memory.stat": "total_inactive_file 0",
    }


def version_2(cores, memory):
    return {
        "cpu.max": f"{int(cores * 100_000) if cores else 'max'} 100000",
        "memory.max": memory or "max",
        "memory.current": 4096,
        "memory.stat": "inactive_file 0",
    }


@pytest.fixture(params=[version_1, version_2])
def confine(request, tmp_path, monkeypatch):
    """Puts the process on a machine of 64 cores, under {level: (cores, bytes)}."""
    import proclimits

    def write(limits):
        for level in (*LEVELS, "slurm/other"):
            (folder := tmp_path / "groups" / level).mkdir()
            for name, value in request.param(*limits.get(level, (None, None))).items():
                (folder / name).write_text(f"{value}\n")
        old = request.param is version_1
        kind = "cgroup cgroup rw,cpu,memory" if old else "cgroup2 cgroup2 rw"
        for name, text in {
            "_PROC_SELF_CGROUP": f"{'4:cpu,memory' if old else '0:'}:/{LEVELS[-1]}",
            "_PROC_SELF_MOUNTINFO": f"36 27 0:32 / {tmp_path / 'groups'} rw - {kind}",
            "_PROC_MEMINFO": f"MemTotal: {MEMORY >> 10} kB",
            "_SYS_CPU_ONLINE": "0-63",
        }.items():
            (tmp_path / name).write_text(f"{text}\n")
            monkeypatch.setattr(f"proclimits._cgroup.{name}", tmp_path / name)

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(capacity, "_granted", capacity._granted.__wrapped__)
    proclimits.clear_cache()
    yield write
    proclimits.clear_cache()


@linux
@pytest.mark.parametrize(
    ("limits", "cores", "memory"),
    [
        ({}, 64, MEMORY),
        ({"": (0.5, 1 << 30)}, 1, 1 << 30),
        ({"slurm/job/step": (2.5, 2 << 30)}, 3, 2 << 30),
        ({"slurm/job": (4, 3 << 30)}, 4, 3 << 30),
        ({"slurm": (2, 8 << 30), "slurm/job/step": (6, 1 << 30)}, 2, 1 << 30),
        ({"slurm/job": (90, 2 * MEMORY)}, 64, MEMORY),
        ({"slurm/other": (1, 1 << 30)}, 64, MEMORY),
    ],
)
def test_the_tightest_group_above_the_process_counts(confine, limits, cores, memory):
    confine(limits)
    assert Team(None).size == cores
    capacity.require(memory, "the job", "")
    with pytest.raises(ResourceError, match=f"{memory / 1e9:.1f} GB is available"):
        capacity.require(memory + 1, "the job", "")


@linux
def test_affinity_narrows_a_quota(confine, monkeypatch):
    confine({"slurm": (8, None)})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 5})
    assert capacity.cores() == 2


def test_a_small_call_asks_for_no_limits(small_model):
    command = [sys.executable, "-X", "importtime", "-m", "wapyti", "label", "-m", small_model]
    done = subprocess.run(command, input=b"Ada\nleft\n", capture_output=True, check=True)
    assert b"wapyti.capacity" in done.stderr and b"proclimits" not in done.stderr
