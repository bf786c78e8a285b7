"""Rows that train from the command line."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bench import Bench
from corpora import token_error
from process import RunError, run
from results import Measure, Result


class Workload(NamedTuple):
    corpus: str
    pattern: str
    target: float | None = None
    solver: str = ""  # flags that choose how to minimise
    loss: str = ""  # flags that choose what to minimise


GROBID_FLAGS = "-e 0.00001 -w 20 -i 200"
CHUNK = Workload("conll2000", "crfpp-chunking", 30)
WORKLOADS = {
    "chunk": CHUNK,
    "l2": CHUNK._replace(target=20, loss="-1 0 -2 1"),
    "sgd": CHUNK._replace(target=15, solver="-a sgd-l1"),
    "rprop": CHUNK._replace(target=20, solver="-a rprop"),
    "memm": CHUNK._replace(target=20, loss="-T memm"),
    "pairs": Workload("conll2000", "wapiti-chpattern", 30, "-i 10"),
    "pos": Workload("english-pos", "words", 40),
    "morph": Workload("czech-morph", "words", 40, "-i 10"),
    "affiliation": Workload("grobid-affiliation", "grobid-affiliation", 25, GROBID_FLAGS),
    "table": Workload("grobid-table", "grobid-table", 10, GROBID_FLAGS),
    "bcd": Workload("grobid-date", "grobid-date", 8, "-a bcd -w 0 -i 100"),
    "segmentation": Workload("characters", "characters"),
    "noun-phrases": Workload("noun-phrases", "crfpp-chunking"),
}
GAINS = {  # the targets are beside release 0.1.1
    "segmentation": Workload("characters", "characters", 2.3),
    "noun-phrases": Workload("noun-phrases", "crfpp-chunking", 1.8),
    "latvian": Workload("latvian-morph", "words", 10),
    "huge": Workload("czech-morph", "words-pairs", 3),
    "chunk": CHUNK._replace(target=1.3),
    "pos": WORKLOADS["pos"]._replace(target=1.4),
    "sgd": WORKLOADS["sgd"]._replace(target=1.5),
}
SMALL_TEST_SETS = ("grobid", "czech")


def beside_wapiti(bench: Bench, name: str) -> Iterator[Result]:
    load = WORKLOADS[name]
    model = bench.work / f"{name}.wapyti"
    ours = judge(bench, load, model, train_ours(bench, load, model)[0])
    peer = train_wapiti(bench, name)
    memory = None
    if name == "l2":
        memory = peer.megabytes
    elif peer.megabytes and peer.megabytes >= 900:
        memory = peer.megabytes / 2
    slack = 2 if load.corpus.startswith(SMALL_TEST_SETS) else 0.2
    yield Result(name, ours, peer, target=load.target, max_megabytes=memory, error_slack=slack)


def beside_release(bench: Bench, name: str) -> Iterator[Result]:
    """The objectives are those of the two logs, since Wapiti cannot hold the largest model."""
    load, measures = GAINS[name], []
    for program in bench.wapyti, bench.earlier():
        model = bench.work / f"{name}.{len(measures)}.model"
        measure, log = train_ours(replace(bench, wapyti=program), load, model)
        objective = None if "obj=NA" in log else logged(r"obj=([\d.]+)", log)[-1]
        error = label_test(bench, bench.wapyti, load, model).error
        measures.append(replace(measure, objective=objective, error=error))
    yield Result(f"new-{name}", *measures, "0.1.1", target=load.target, error_slack=0.3)


def threads(bench: Bench, name: str, target: float) -> Iterator[Result]:
    model = bench.work / "threads.wapyti"
    two, one = (train_ours(bench, WORKLOADS[name], model, count)[0] for count in (2, 1))
    yield Result(f"threads-{name}", two, one, "wapyti -t 1", target=target)


def unicode_gain(bench: Bench) -> Iterator[Result]:
    """The same patterns on bytes and on characters."""
    on_bytes = Workload("czech-morph", "words")
    pattern = bench.work / "unicode-words.txt"
    pattern.write_bytes(b"%unicode\n" + bench.pattern(on_bytes.pattern).read_bytes())
    model, measures = bench.work / "unicode.wapyti", []
    for path in pattern, None:
        measure, _ = train_ours(bench, on_bytes, model, pattern=path)
        error = label_test(bench, bench.wapyti, on_bytes, model).error
        measures.append(replace(measure, error=error))
    yield Result("unicode", measures[0], measures[1], "wapyti on bytes", error_slack=0)


def train_ours(
    bench: Bench, load: Workload, model: Path, cores: int = 1, pattern: Path | None = None
) -> tuple[Measure, str]:
    command = [bench.wapyti, *train_arguments(bench, load, cores, pattern)]
    data = bench.corpus(load.corpus)
    run([*command, "-i", "5", bench.sample(data), model], cores=cores)
    return run([*command, data, model], cores=cores)


def train_wapiti(bench: Bench, name: str) -> Measure:
    load, model = WORKLOADS[name], bench.work / f"{name}.wapiti"
    draft = model.with_suffix(".part")  # so that an interrupted run leaves no model to reuse
    figures, _ = run(
        [bench.wapiti, *train_arguments(bench, load), bench.corpus(load.corpus), draft]
    )
    return judge(bench, load, draft.replace(model), figures)


def model_of(bench: Bench, load: Workload) -> Path:
    """Trained once, for the rows that only read a model."""
    model = bench.work / "-".join(f"{load.corpus} {load.loss} model".split())
    if not model.exists():
        train_ours(bench, load, model)
    return model


def train_arguments(
    bench: Bench, load: Workload, cores: int = 1, pattern: Path | None = None
) -> list[str | Path]:
    flags = f"train -t {cores} {load.solver} {load.loss}".split()
    return [*flags, "-p", pattern or bench.pattern(load.pattern)]


def judge(bench: Bench, load: Workload, model: Path, measure: Measure) -> Measure:
    """Add a model's objective and test error. Wapiti computes both, whoever trained it.

    Training again gives the same model, and only a row's first run reports these.
    """
    if model in bench.judged:
        return measure
    bench.judged.add(model)
    flags = f"train -a rprop -i 1 {load.loss} -m".split()
    _, log = run([bench.wapiti, *flags, model, bench.corpus(load.corpus), os.devnull])
    error = label_test(bench, bench.wapiti, load, model).error
    return replace(measure, objective=logged(r"obj=([\d.]+)", log)[0], error=error)


def label_test(bench: Bench, program: Path, load: Workload, model: Path) -> Measure:
    output = bench.work / "labelled.txt"
    measure, _ = run(
        [program, "label", "-m", model, bench.corpus(load.corpus, "test")], output=output
    )
    return replace(measure, error=token_error(output))


def logged(expression: str, log: str) -> list[float]:
    values = [float(value) for value in re.findall(expression, log)]
    if not values:
        raise RunError(f"no iteration in the training log:\n{log[-600:]}")
    return values
