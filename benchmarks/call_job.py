"""call_job.py DATA MODEL: print as JSON the seconds of small calls, ours and CRFsuite's."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import sklearn_crfsuite
from corpora import Table, tables

import wapyti

SENTENCES, SHORT, ROUNDS = 3000, 10, 7


def flat(rows: Table, t: int) -> dict[str, Any]:
    """Twelve attributes."""
    word, found = rows[t][0], {}
    for step in -1, 0, 1:
        near = rows[(t + step) % len(rows)]
        found |= {f"word{step}": near[0].lower(), f"tag{step}": near[1]}
    found |= {"end2": word[-2:], "end3": word[-3:], "start": word[:2], "bias": 1.0}
    return found | {"title": word.istitle(), "digit": word.isdigit()}


def nested(rows: Table, t: int) -> dict[str, Any]:
    items = list(flat(rows, t).items())
    return {"before": dict(items[:2]), "after": dict(items[4:6]), **dict(items[2:4] + items[6:])}


def strings(rows: Table, t: int) -> list[str]:
    return [f"{key}={value}" for key, value in flat(rows, t).items()]


def seconds(calls: list[Callable[[Any], Any]], inputs: list[Any]) -> list[float]:
    """Each call's for one input: the median of rounds in which they take turns."""
    rounds: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, times in zip(calls, rounds, strict=True):
            begin = time.perf_counter()
            for x in inputs:
                call(x)
            times.append((time.perf_counter() - begin) / len(inputs))
    return list(map(median, rounds))


def main(data: str, model_file: str) -> None:
    sentences = list(islice(tables(Path(data)), 2 * SENTENCES))
    y, found = [[row[-1] for row in rows] for rows in sentences[:SENTENCES]], {}
    for form in flat, nested, strings:
        X = [[form(rows, t) for t in range(len(rows))] for rows in sentences]
        settings = {"c1": 0.1, "c2": 0.1, "max_iterations": 20}
        ours = wapyti.CRF(**settings).fit(X[:SENTENCES], y)
        theirs = sklearn_crfsuite.CRF(**settings).fit(X[:SENTENCES], y)
        short = [tokens[:SHORT] for tokens in X[SENTENCES:] if len(tokens) >= SHORT]
        jobs = {
            "predict_single": (ours.predict_single, theirs.tagger_.tag, short),
            "predict": (ours.predict, theirs.predict, [X[SENTENCES:]]),
        }
        if form is flat:
            calls = ours.predict_marginals_single, theirs.predict_marginals_single
            jobs["predict_marginals_single"] = (*calls, short)
        for name, (*calls, inputs) in jobs.items():
            found[f"{name}, {form.__name__}"] = seconds(calls, inputs)
    model = wapyti.load(model_file)
    short = [rows[:SHORT] for rows in sentences[SENTENCES:] if len(rows) >= SHORT]
    for name in "label", "marginals", "nbest", "describe":
        call = partial(model.nbest, n=5) if name == "nbest" else getattr(model, name)
        found[f"Model.{name}"] = [*seconds([call], short), None]
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
