"""Rows that read a model of Wapiti's: labelling, dumping and updating."""

import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench import Bench
from corpora import sequences, token_error
from process import Command, RunError, run, start
from results import Measure, Result
from training_rows import CHUNK, wapiti_model

COPIES = 10  # of the training set, in the large input


def large(bench: Bench) -> Iterator[Result]:
    flags: Command = ["label", "-m", wapiti_model(bench, "chunk")]
    data, output = large_input(bench), bench.work / "labelled.txt"

    def measure(program: Path) -> Measure:
        figures, _ = run([program, *flags, data], output=output)
        return replace(figures, error=token_error(output))

    run([bench.wapyti, *flags, bench.sample(data)])
    ours, peer = measure(bench.wapyti), bench.peer("large", lambda: measure(bench.wapiti))
    yield Result("large", ours, peer, target=10, error_slack=0)


def posterior_nbest(bench: Bench) -> Iterator[Result]:
    flags: Command = ["label", "--post", "-n", "5", "-m", wapiti_model(bench, "chunk")]
    data = large_input(bench)
    yield compare(bench, "post-n5", [*flags, data], [*flags, bench.sample(data)], target=10)


def pipe(bench: Bench) -> Iterator[Result]:
    """The mean time from sending a sequence to holding its whole answer."""
    flags: Command = ["label", "-m", wapiti_model(bench, "chunk")]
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
    ours, peer = measure(bench.wapyti), bench.peer("pipe", lambda: measure(bench.wapiti))
    yield Result("pipe", ours, peer, target=1)


def model_files(bench: Bench) -> Iterator[Result]:
    """The l2 model, in which every weight is non-zero."""
    model, saved = wapiti_model(bench, "l2"), bench.work / "updated.model"
    patch = bench.work / "patch.txt"
    patch.write_text("u02:the\t#\tB-NP\t0.5\n")
    one_sequence = bench.sample(bench.corpus(CHUNK.corpus), 1)
    jobs: dict[str, Command] = {
        "load": ["label", "-m", model, one_sequence],
        "dump": ["dump", model],
        "update": ["update", "-m", model, patch, saved],
    }
    results = {name: compare(bench, name, job, job, target=1) for name, job in jobs.items()}
    yield from results.values()
    # Neither program has a command that only saves; an update is a load and a save.
    load, update = results["load"], results["update"]
    assert load.peer and update.peer
    ours = Measure(max(update.ours.seconds - load.ours.seconds, 0))
    peer = Measure(update.peer.seconds - load.peer.seconds)
    yield Result("save = update - load", ours, peer, target=1)


def compare(bench: Bench, name: str, job: Command, warm_up: Command, target: float) -> Result:
    run([bench.wapyti, *warm_up])
    ours, _ = run([bench.wapyti, *job])
    return Result(name, ours, bench.peer(name, lambda: run([bench.wapiti, *job])[0]), target=target)


def large_input(bench: Bench) -> Path:
    path = bench.work / "large.txt"
    with path.open("wb") as file:
        for _ in range(COPIES):
            file.writelines(sequences(bench.corpus(CHUNK.corpus)))
    return path


def exchange(child: subprocess.Popen[bytes], request: bytes) -> None:
    assert child.stdin and child.stdout
    child.stdin.write(request)
    child.stdin.flush()
    while (line := child.stdout.readline()) != b"\n":
        if not line:
            raise RunError(f"{child.args!r} ended without an answer")
