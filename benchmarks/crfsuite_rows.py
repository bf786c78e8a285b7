"""Rows beside python-crfsuite and sklearn-crfsuite."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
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
        figures, _ = run(train)
        test = bench.corpus(CHUNK.corpus, "test")
        run([sys.executable, job, "label", *files, test], output=output)
        return replace(figures, error=token_error(output))

    model = bench.work / "chunk.wapyti"
    ours, _ = train_ours(bench, CHUNK, model)
    ours = replace(ours, error=label_test(bench, bench.wapyti, CHUNK, model).error)
    yield Result("crfsuite", ours, bench.peer("crfsuite", measure), "python-crfsuite", target=5)


def estimator(bench: Bench) -> Iterator[Result]:
    """One script with either import. Times are of the calls, and memory of the whole process."""

    @cache
    def measure(module: str) -> dict[str, Measure]:
        output = bench.work / "estimator.json"
        files = [bench.corpus(CHUNK.corpus, part) for part in ("train", "test")]
        whole, _ = run([sys.executable, HERE / "estimator_job.py", module, *files], output=output)
        figures = json.loads(output.read_text())
        return {
            "fit": Measure(figures["fit"], whole.megabytes, error=figures["error"]),
            "predict": Measure(figures["predict"]),
        }

    def compare(call: str, target: float) -> Result:
        name, ours = f"estimator-{call}", measure("wapyti")[call]
        peer = bench.peer(name, lambda: measure("sklearn_crfsuite")[call])
        return Result(name, ours, peer, "sklearn-crfsuite", target=target)

    yield compare("fit", 5)
    yield compare("predict", 2)
