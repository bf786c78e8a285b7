"""Rows that time how long the program takes to get going."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench import Bench
from process import Command, median_run, run_once
from results import Measure, Result
from training_rows import Workload, train_arguments


def small(bench: Bench) -> Iterator[Result]:
    job = small_label(bench)
    ours = median_run([bench.wapyti, *job])
    imports = (
        "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'; import numpy, click; os._exit(0)"
    )
    floor = median_run([sys.executable, "-c", imports])
    yield Result("small", ours, floor, "import numpy, click", target=1 / 1.7)
    yield Result("small-wapiti", ours, median_run([bench.wapiti, *job]))


def help_text(bench: Bench) -> Iterator[Result]:
    yield Result("help", median_run([bench.wapyti, "--help"]), max_seconds=0.1)


def first_run(bench: Bench) -> Iterator[Result]:
    """Small jobs, each with an empty kernel cache: nearly all of the time is compilation."""
    load = Workload("grobid-date", "grobid-date")
    train = [*train_arguments(bench, load), bench.corpus(load.corpus)]

    def cold(*command: str | Path) -> Measure:
        with tempfile.TemporaryDirectory(dir=bench.work) as cache:
            return run_once(command, environment={"NUMBA_CACHE_DIR": cache})[0]

    for name, job, target in ("train", train, 1.8), ("label", small_label(bench), None):
        ours, peer = cold(bench.wapyti, *job), cold(bench.earlier(), *job)
        yield Result(f"first-{name}", ours, peer, "0.1.1", target=target)


def small_label(bench: Bench) -> Command:
    folder = bench.shared / "models" / "grobid-date"
    return ["label", "-m", folder / "model", folder / "input.txt"]
