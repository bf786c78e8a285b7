"""Run a program on chosen cores, and measure its time and peak memory (Linux only)."""

import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from results import Measure

Command = Sequence[str | Path]
NOWHERE = Path(os.devnull)


class RunError(Exception):
    """A measured program failed."""


def start(command: Command, cores: int = 1, **options: Any) -> subprocess.Popen[bytes]:
    """Start a program, pinned to the last of the cores that we may use."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < cores:
        raise RunError(f"this row needs {cores} cores")
    return subprocess.Popen(
        command, preexec_fn=lambda: os.sched_setaffinity(0, allowed[-cores:]), **options
    )


def run(command: Command, *, output: Path = NOWHERE, cores: int = 1) -> tuple[Measure, str]:
    """`run_once`, and again if wapyti had to compile a kernel that the warm-up did not reach."""
    measure, log = run_once(command, output=output, cores=cores)
    if "* Compile kernels" in log:
        return run_once(command, output=output, cores=cores)
    return measure, log


def run_once(
    command: Command,
    *,
    output: Path = NOWHERE,
    cores: int = 1,
    environment: Mapping[str, str] | None = None,
) -> tuple[Measure, str]:
    """The whole process's figures, and its stderr.

    A child's peak memory is never reported below ours at the fork, about 15 MB, so the driver
    must hold no corpus and import no large library while it measures.
    """
    with output.open("wb") as stdout, tempfile.TemporaryFile() as stderr:
        begin = time.perf_counter()
        child = start(
            command,
            cores,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            env={**os.environ, **(environment or {})},
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - begin
        child.returncode = os.waitstatus_to_exitcode(status)
        stderr.seek(0)
        log = stderr.read().decode(errors="replace")
    if child.returncode:
        raise RunError(f"status {child.returncode}: {shlex.join(map(str, command))}\n{log[-600:]}")
    return Measure(seconds, usage.ru_maxrss * 1024 / 1e6), log


def median_run(command: Command, times: int = 9) -> Measure:
    """The middle one of several runs, for jobs so short that a single run is noise."""
    run(command)
    return sorted((run(command)[0] for _ in range(times)), key=lambda m: m.seconds)[times // 2]
