"""How far the serial parts of training would hold back many cores, estimated on one.

    python benchmarks/cores.py FOLDER      # FOLDER holds corpora/ and patterns/

Each task is timed alone and dealt to the first free core of an imagined machine. All other time
counts as serial. Memory is taken to keep up, so the speed-ups are upper bounds.
"""

import argparse
import heapq
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

from wapyti.compiled.tasks import lone_queue
from wapyti.compiled.threads import Team
from wapyti.model.storage import load_patterns
from wapyti.monitor import Monitor
from wapyti.options import Options
from wapyti.training.assembly import assemble
from wapyti.training.data import Dataset, make_plan, read_dataset
from wapyti.training.fit import fit

CORES = (1, 2, 16, 64)
ROWS = {  # corpus, its copies, patterns, iterations
    "affiliation": ("grobid-affiliation", 1, "grobid-affiliation", 100),
    "chunk": ("conll2000", 1, "crfpp-chunking", 30),
    "chunk, ten times over": ("conll2000", 10, "crfpp-chunking", 30),
    "pairs": ("conll2000", 1, "wapiti-chpattern", 10),
    "pos": ("english-pos", 1, "words", 30),
}


def seconds(function: Callable[..., Any], *args: Any) -> float:
    start = perf_counter()
    function(*args)
    return perf_counter() - start


class Imagined(Team):
    """`saved` is how much sooner than here the kernels would have ended."""

    saved = 0.0

    def run(
        self, kernel: Callable[..., Any], n_tasks: int, *args: Any, each: Sequence[Any] = ()
    ) -> None:
        start, ends, args = perf_counter(), [0.0] * self.size, (*args, *each[:1])
        call = min(seconds(kernel, lone_queue(0, 0), *args) for _ in range(3))
        for task in range(n_tasks):
            spent = seconds(kernel, lone_queue(task, task + 1), *args) - call
            heapq.heapreplace(ends, ends[0] + spent)
        calls = min(self.size if each else 2, self.size, n_tasks)
        self.saved += perf_counter() - start - (calls * call + max(ends))


def train(data: Dataset, options: Options, n_cores: int) -> tuple[float, float]:
    """The seconds of indexing the corpus, and of the iterations."""
    team, start = Imagined(n_cores), perf_counter()
    objective = assemble(data, options).objective
    objective.team = team
    work = objective, data.model.weights, replace(options, maxiter=1), team, Monitor()
    fit(*work)
    indexing = perf_counter() - start - seconds(fit, *work)
    team.saved = 0.0
    spent = seconds(fit, objective, data.model.weights, options, team, Monitor())
    return indexing, spent - team.saved


def report(shared: Path, copy: Path) -> None:
    print(f"| Row | Reading | Iterations | {' | '.join(f'{n} cores' for n in CORES[1:])} |")
    print("|---" * (2 + len(CORES)) + "|")
    for name, (corpus, copies, patterns, n) in ROWS.items():
        copy.write_bytes((shared / "corpora" / corpus / "train.txt").read_bytes() * copies)
        options = Options(maxiter=n, stopwin=0, objwin=0)
        plan = make_plan(load_patterns(shared / "patterns" / f"{patterns}.txt"), None, options)
        data = read_dataset(copy, plan, options, Monitor())
        train(data, replace(options, maxiter=2), 1)  # loads the kernels
        reading = seconds(read_dataset, copy, plan, options, Monitor())
        (indexing, one), *many = (train(data, options, n_cores) for n_cores in CORES)
        gains = " | ".join(f"{one / spent:.1f}x" for _, spent in many)
        print(f"| {name} | {reading + indexing:.2f} s | {n} in {one:.1f} s | {gains} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        report(parser.parse_args().shared, Path(folder, "train.txt"))
