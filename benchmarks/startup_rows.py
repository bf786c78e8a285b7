"""Rows that time how long the program takes to get going."""

import sys
import tempfile
from collections.abc import Iterator

from bench import Bench
from process import Command, median_run, run_once
from results import Result
from training_rows import Workload, train_arguments


def small(bench: Bench) -> Iterator[Result]:
    job = small_label(bench)
    ours = median_run([bench.wapyti, *job])
    floor = median_run([sys.executable, "-c", "import numba"])
    yield Result("small", ours, floor, "import numba", target=1 / 3)
    peer = bench.peer("small", lambda: median_run([bench.wapiti, *job]))
    yield Result("small-wapiti", ours, peer)


def help_text(bench: Bench) -> Iterator[Result]:
    yield Result("help", median_run([bench.wapyti, "--help"]), max_seconds=0.1)


def first_run(bench: Bench) -> Iterator[Result]:
    """Small jobs, each with an empty kernel cache: nearly all of the time is compilation."""
    load = Workload("grobid-date", "grobid-date")
    train = [*train_arguments(bench, load), bench.corpus(load.corpus)]
    for name, job in ("train", train), ("label", small_label(bench)):
        with tempfile.TemporaryDirectory(dir=bench.work) as cache:
            measure, _ = run_once([bench.wapyti, *job], environment={"NUMBA_CACHE_DIR": cache})
        yield Result(f"compile-{name}", measure, max_seconds=20)


def small_label(bench: Bench) -> Command:
    folder = bench.shared / "models" / "grobid-date"
    return ["label", "-m", folder / "model", folder / "input.txt"]
