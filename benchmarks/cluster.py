"""Two one-thread Dask workers on loopback beside `-t 2`, on copies of CoNLL-2000 (Linux only).

python benchmarks/cluster.py FOLDER      # FOLDER holds corpora/ and patterns/
"""

import argparse
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
from corpora import sequences
from distributed import Client
from process import Command, RunError, start

CORES = 2  # shared by the workers, the scheduler and the command
SKIPPED = 1  # the first iteration also pays for indexing the corpus


class Training(NamedTuple):
    seconds: float  # per iteration
    megabytes: float  # per iteration, through the loopback interface
    objective: float  # at the end
    peak: float  # megabytes in the command's own process


def peak_memory(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def local_cluster() -> Iterator[tuple[str, list[int]]]:
    """Its address, and its workers' process ids."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    private = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    worker = ["worker", address, "--nthreads=1", "--no-nanny"]
    processes = [
        start([sys.executable, "-m", "dask", *role, *private], CORES, stderr=subprocess.DEVNULL)
        for role in (["scheduler", f"--port={port}"], worker, worker)
    ]
    try:
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            pids = list(client.run(os.getpid).values())
        yield address, pids
    finally:
        for process in processes:
            process.kill()
            process.wait()


def train(arguments: Command) -> Training:
    command = [sys.executable, "-m", "wapyti", "train", "-t", str(CORES), "-e", "0", *arguments]
    marks, log = [], ""
    with start([*command, os.devnull], CORES, stderr=subprocess.PIPE) as child:
        for line in map(bytes.decode, child.stderr or ()):
            log += line
            if found := re.search(r"obj=(\S+)", line):
                sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
                marks.append((time.perf_counter(), sent, float(found[1])))
            if len(marks) == SKIPPED or "stopped" in line:
                peak = peak_memory(child.pid)
    if child.returncode or len(marks) <= SKIPPED:
        raise RunError(log[-600:])
    first, last, n = marks[SKIPPED - 1], marks[-1], len(marks) - SKIPPED
    return Training((last[0] - first[0]) / n, (last[1] - first[1]) / n / 1e6, last[2], peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds corpora/ and patterns/")
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--iterations", type=int, default=50)
    parser.add_argument(
        "--shuffle",
        action="store_true",
        help="make the two parts differ, which gives the gradient's second round work to do",
    )
    given = parser.parse_args()
    texts = list(sequences(given.folder / "corpora/conll2000/train.txt")) * given.copies
    if given.shuffle:
        random.Random(0).shuffle(texts)
    common = ["-p", given.folder / "patterns/crfpp-chunking.txt", "-i", str(given.iterations)]
    with tempfile.TemporaryDirectory() as folder:
        tiny, large = Path(folder, "tiny.txt"), Path(folder, "large.txt")
        tiny.write_bytes(b"".join(texts[:20]))
        large.write_bytes(b"".join(texts))
        size = large.stat().st_size / 1e6
        train([*common, "-i", "2", large])  # compiles whatever is not cached
        tiny_alone, alone = train([*common, tiny]), train([*common, large])
        with local_cluster() as (address, pids):
            remote = [*common, "--cluster", address]
            train([*remote, "-i", "2", tiny])
            tiny_spread = train([*remote, tiny])
            idle = max(map(peak_memory, pids))
            spread = train([*remote, large])
            busy = max(map(peak_memory, pids))
    print(f"CoNLL-2000 x {given.copies} ({size:.0f} MB), iterations 2 to {given.iterations}")
    print(f"time per iteration, -t 2      {alone.seconds:.3f} s")
    print(f"time per iteration, cluster   {spread.seconds:.3f} s")
    print(f"ratio                         {spread.seconds / alone.seconds:.2f}")
    print(f"fixed overhead per iteration  {tiny_spread.seconds - tiny_alone.seconds:.3f} s")
    print(f"sent per iteration, all hops  {spread.megabytes:.1f} MB")
    print(f"peak memory per worker        {busy:.0f} MB ({idle:.0f} MB on a tiny corpus)")
    print(f"peak memory of the command    {spread.peak:.0f} MB ({alone.peak:.0f} MB with -t 2)")
    print(f"last objective                {spread.objective:.2f} ({alone.objective:.2f} with -t 2)")


if __name__ == "__main__":
    main()
