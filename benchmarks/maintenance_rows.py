"""Rows for the commands that look after a model, on two million tokens and on 1,091 labels."""

from collections.abc import Iterator

from bench import Bench
from labelling_rows import large_input
from process import Command, run
from results import Result
from training_rows import CHUNK, GAINS, model_of


def commands(bench: Bench) -> Iterator[Result]:
    for name, load in ("2.1 million tokens", CHUNK), ("Latvian", GAINS["latvian"]):
        model, corpus = model_of(bench, load), bench.corpus(load.corpus)
        data = large_input(bench) if load is CHUNK else corpus
        new, old = bench.work / "new.txt", bench.work / "old.txt"
        run([bench.wapyti, "label", "-m", model, data], output=new)
        run([bench.wapyti, "label", "--post", "-m", model, data], output=old)
        jobs: dict[str, Command] = {
            "explain": ["-m", model, data],
            "explain --errors": ["-m", model, data],
            "audit": [data],
            "eval --against": [old, new],
            "info": [model],
        }
        for job, arguments in jobs.items():
            yield Result(f"{job}, {name}", run([bench.wapyti, *job.split(), *arguments])[0])
    folds: Command = ["-t", "1", "-p", bench.pattern(CHUNK.pattern), bench.corpus(CHUNK.corpus)]
    audit, cv = (run([bench.wapyti, mode, *folds])[0] for mode in ("audit", "cv"))
    yield Result("audit -p, chunk", audit, cv, "cv")
