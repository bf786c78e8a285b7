"""estimator_job.py MODULE ALGORITHM TRAIN TEST: time MODULE.CRF.fit, and print JSON."""

import importlib
import json
import sys
import time
from itertools import chain
from pathlib import Path

from corpora import tables

Features = dict[str, str | bool | float]


def features(rows: list[list[str]], at: int) -> Features:
    """Words, tags and capitals in a five-token window."""
    found: Features = {"bias": 1.0, "ending": rows[at][0][-3:]}
    for near in range(max(at - 2, 0), min(at + 3, len(rows))):
        word, tag = rows[near][:2]
        found[f"word{near - at:+}"] = word.lower()
        found[f"tag{near - at:+}"] = tag
        found[f"capital{near - at:+}"] = word.istitle()
    return found


def read(path: str) -> tuple[list[list[Features]], list[list[str]]]:
    data = list(tables(Path(path)))
    inputs = [[features(rows, at) for at in range(len(rows))] for rows in data]
    return inputs, [[row[-1] for row in rows] for rows in data]


def main(module: str, algorithm: str, train: str, test: str) -> None:
    (inputs, labels), (test_inputs, gold) = read(train), read(test)
    make = importlib.import_module(module).CRF
    settings = {"algorithm": algorithm, "max_iterations": 20}
    if algorithm == "lbfgs":
        settings |= {"c1": 0.1, "c2": 0.1, "max_iterations": 100}
    make(**settings).fit(inputs[:100], labels[:100]).predict(test_inputs[:100])  # loads kernels
    begin = time.perf_counter()
    crf = make(**settings).fit(inputs, labels)
    fitted = time.perf_counter()
    guesses = crf.predict(test_inputs)
    wrong = [a != b for a, b in zip(chain(*gold), chain(*guesses), strict=True)]
    error = 100 * sum(wrong) / len(wrong)
    print(json.dumps({"fit": fitted - begin, "error": error}))


if __name__ == "__main__":
    main(*sys.argv[1:])
