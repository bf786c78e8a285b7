"""Rows that read a model: labelling, dumping and updating."""

import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench import Bench
from corpora import sequences, token_error
from process import Command, RunError, run, start
from results import Measure, Result
from training_rows import CHUNK, GAINS, WORKLOADS, Workload, model_of

COPIES = 10  # of the training set, in the large input


LARGE = {
    "large": CHUNK._replace(target=25),
    "large-characters": Workload("characters", "characters", 20),
    "large-ideographs": Workload("ideographs", "characters"),
}


def large(bench: Bench, name: str) -> Iterator[Result]:
    load, output = LARGE[name], bench.work / "labelled.txt"
    flags: Command = ["label", "-m", model_of(bench, load)]
    data = large_input(bench, load.corpus)

    def measure(program: Path) -> Measure:
        figures, _ = run([program, *flags, data], output=output)
        return replace(figures, error=token_error(output))

    run([bench.wapyti, *flags, bench.sample(data)])
    yield Result(
        name, measure(bench.wapyti), measure(bench.wapiti), target=load.target, error_slack=0
    )


def as_json(bench: Bench) -> Iterator[Result]:
    job: Command = [bench.wapyti, "label", "-m", model_of(bench, CHUNK), large_input(bench)]
    yield Result("json", run([*job, "--json"])[0], run(job)[0], "plain label", target=1 / 2.5)


def many_labels(bench: Bench) -> Iterator[Result]:
    load = GAINS["latvian"]
    job: Command = ["label", "-m", model_of(bench, load), bench.corpus(load.corpus, "test")]
    for flags in ["--post"], ["-n", "5"], ["--json"]:
        ours, peer = (
            run([program, *job, *flags])[0] for program in (bench.wapyti, bench.earlier())
        )
        yield Result(f"latvian {' '.join(flags)}", ours, peer, "0.1.1")


def posterior_nbest(bench: Bench) -> Iterator[Result]:
    flags: Command = ["label", "--post", "-n", "5", "-m", model_of(bench, CHUNK)]
    data = large_input(bench)
    yield compare(bench, "post-n5", [*flags, data], [*flags, bench.sample(data)], target=10)


def pipe(bench: Bench) -> Iterator[Result]:
    """The mean time from sending a sequence to holding its whole answer."""
    flags: Command = ["label", "-m", model_of(bench, CHUNK)]
    requests = list(sequences(bench.corpus(CHUNK.corpus, "test")))

    def measure(program: Path) -> Measure:
        ends = subprocess.PIPE
        with start([program, *flags], stdin=ends, stdout=ends, stderr=subprocess.DEVNULL) as child:
            exchange(child, requests[0])  # waits for the model to load
            begin = time.perf_counter()
            for request in requests:
                exchange(child, request)
            return Measure((time.perf_counter() - begin) / len(requests))

    measure(bench.wapyti)
    ours, peer = measure(bench.wapyti), measure(bench.wapiti)
    yield Result("pipe", ours, peer, target=2)


def model_files(bench: Bench) -> Iterator[Result]:
    """The l2 model, in which every weight is non-zero."""
    model, saved = model_of(bench, WORKLOADS["l2"]), bench.work / "updated.model"
    patch = bench.work / "patch.txt"
    patch.write_text("u02:the\t#\tB-NP\t0.5\n")
    one_sequence = bench.sample(bench.corpus(CHUNK.corpus), 1)
    jobs: dict[str, Command] = {
        "load": ["label", "-m", model, one_sequence],
        "dump": ["dump", model],
        "update": ["update", "-m", model, patch, saved],
    }
    for name, job in jobs.items():
        result = compare(bench, name, job, job, target=1)
        yield replace(result, max_megabytes=200 if name == "load" else None)


def compare(bench: Bench, name: str, job: Command, warm_up: Command, target: float) -> Result:
    run([bench.wapyti, *warm_up])
    ours, _ = run([bench.wapyti, *job])
    return Result(name, ours, run([bench.wapiti, *job])[0], target=target)


def large_input(bench: Bench, corpus: str = CHUNK.corpus) -> Path:
    path = bench.work / "large.txt"
    with path.open("wb") as file:
        for _ in range(COPIES):
            file.writelines(sequences(bench.corpus(corpus)))
    return path


def exchange(child: subprocess.Popen[bytes], request: bytes) -> None:
    assert child.stdin and child.stdout
    child.stdin.write(request)
    child.stdin.flush()
    while (line := child.stdout.readline()) != b"\n":
        if not line:
            raise RunError(f"{child.args!r} ended without an answer")
