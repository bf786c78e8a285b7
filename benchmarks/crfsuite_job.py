"""crfsuite_job.py train|label PATTERNS MODEL DATA: python-crfsuite on a file's %x patterns."""

import re
import sys
import time
from pathlib import Path

import pycrfsuite  # type: ignore[import-untyped]
from corpora import tables

MARKER = re.compile(r"%x\[(-?\d+),(\d+)\]")
REACH = 4  # rows that a marker may look off the sequence
# Wapiti's default penalties (c2 is rho2 / 2), history, and stopping rule on the objective.
SETTINGS = {"c1": 0.5, "c2": 0.00005, "num_memories": 5, "period": 5, "delta": 0.02}

Template = tuple[str, list[tuple[int, int]]]  # a format string, and each slot's row and column


def read_templates(path: Path) -> list[Template]:
    return [
        (MARKER.sub("%s", line), [(int(row), int(column)) for row, column in MARKER.findall(line)])
        for line in path.read_text().splitlines()
        if line.startswith(("u", "U"))
    ]


def observations(rows: list[list[str]], templates: list[Template]) -> list[list[str]]:
    before = [f"_x{offset}" for offset in range(-REACH, 0)]
    after = [f"_x+{offset + 1}" for offset in range(REACH)]
    columns = [[*before, *column, *after] for column in zip(*rows, strict=True)]
    by_template = []
    for text, slots in templates:
        tokens = [columns[column][REACH + row : REACH + row + len(rows)] for row, column in slots]
        by_template.append([text % values for values in zip(*tokens, strict=True)])
    return [list(position) for position in zip(*by_template, strict=True)]


def train(templates: list[Template], model: str, data: Path) -> None:
    trainer = pycrfsuite.Trainer(algorithm="lbfgs", params=SETTINGS, verbose=False)
    begin = time.perf_counter()
    for rows in tables(data):
        trainer.append(observations(rows, templates), [row[-1] for row in rows])
    print(time.perf_counter() - begin)  # the seconds before its solver starts
    trainer.train(model)


def label(templates: list[Template], model: str, data: Path) -> None:
    tagger = pycrfsuite.Tagger()
    tagger.open(model)
    for rows in tables(data):
        for row, guess in zip(rows, tagger.tag(observations(rows, templates)), strict=True):
            print(row[-1], guess)


if __name__ == "__main__":
    mode, patterns, model, data = sys.argv[1:]
    {"train": train, "label": label}[mode](read_templates(Path(patterns)), model, Path(data))
