"""Rows beside python-crfsuite and sklearn-crfsuite."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench import Bench
from corpora import token_error
from process import Command, run
from results import Measure, Result
from training_rows import CHUNK, label_test, train_ours

HERE = Path(__file__).parent


def crfsuite(bench: Bench) -> Iterator[Result]:
    """The chunk row. CRFsuite keeps only seen features, so objectives are not comparable."""

    def measure() -> Measure:
        job, output = HERE / "crfsuite_job.py", bench.work / "labelled.txt"
        files = [bench.pattern(CHUNK.pattern), bench.work / "chunk.crfsuite"]
        train: Command = [sys.executable, job, "train", *files, bench.corpus(CHUNK.corpus)]
        figures, _ = run(train, output=bench.work / "prepared.txt")
        test = bench.corpus(CHUNK.corpus, "test")
        run([sys.executable, job, "label", *files, test], output=output)
        return replace(figures, error=token_error(output))

    model = bench.work / "chunk.wapyti"
    ours, _ = train_ours(bench, CHUNK, model)
    peer = measure()
    ours = replace(ours, error=label_test(bench, bench.wapyti, CHUNK, model).error)
    yield Result("crfsuite", ours, peer, "python-crfsuite", target=5)
    solving = Measure(peer.seconds - float((bench.work / "prepared.txt").read_text()))
    yield Result("crfsuite-solver", ours, solving, "the same, less its Python features")


def estimator(bench: Bench, algorithm: str = "lbfgs", target: float = 5) -> Iterator[Result]:
    """One script with either import. Times are of `fit`, and memory of the whole process."""

    def measure(module: str) -> Measure:
        output, job = bench.work / "estimator.json", HERE / "estimator_job.py"
        files = [bench.corpus(CHUNK.corpus, part) for part in ("train", "test")]
        whole, _ = run([sys.executable, job, module, algorithm, *files], output=output)
        figures = json.loads(output.read_text())
        return Measure(figures["fit"], whole.megabytes, error=figures["error"])

    ours, peer = measure("wapyti"), measure("sklearn_crfsuite")
    yield Result(f"fit-{algorithm}", ours, peer, "sklearn-crfsuite", target=target)


def online(bench: Bench) -> Iterator[Result]:
    for algorithm in "ap", "pa", "arow":
        yield from estimator(bench, algorithm, 3)
