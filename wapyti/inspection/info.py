"""What a model holds, and what each of its patterns contributes."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from wapyti.evaluation.schemes import read_scheme
from wapyti.evaluation.tables import aligned, shown
from wapyti.features.owners import owners_of, shape_of
from wapyti.features.strings import to_str
from wapyti.lattice.weights import observation_of
from wapyti.model.parameters import Parameters


class PatternInfo(NamedTuple):
    pattern: str
    observations: int
    weights: int  #: that are not zero; a pattern without any is dead
    shared: bool  #: whether the counts are also another pattern's, which spells its observations so


class Info(NamedTuple):
    """`str` gives the text of `wapyti info`."""

    type: str
    me: bool  #: whether each line is a sequence
    labels: list[str]
    scheme: str
    observations: int
    features: int  #: the weights that it has room for
    weights: int  #: those that are not zero
    columns: list[int] | None  #: that it reads, from 0; None without patterns, as it then reads all
    switches: list[str]  #: such as %unicode
    patterns: list[PatternInfo]

    def as_dict(self) -> dict[str, Any]:
        """What `wapyti info --json` prints."""
        return {**self._asdict(), "patterns": [pattern._asdict() for pattern in self.patterns]}

    def __str__(self) -> str:
        columns = "all" if self.columns is None else " ".join(map(str, self.columns)) or "none"
        dead = sum(not pattern.weights for pattern in self.patterns)
        facts = {
            "Type": self.type + ", each line alone (--me)" * self.me,
            "Labels": f"{len(self.labels)}: {' '.join(map(shown, self.labels))}",
            "Scheme": self.scheme,
            "Observations": f"{self.observations}",
            "Weights": f"{self.weights} active, of {self.features}",
            "Columns": columns,
            "Patterns": f"{len(self.patterns)}, of which {dead} dead" if self.patterns else "none",
            "Switches": " ".join(self.switches),
        }
        text = "\n".join(f"{name:14}{fact}" for name, fact in facts.items() if fact)
        rows = [["Pattern", "observations", "weights", ""]]
        for pattern, observations, weights, shared in self.patterns:
            notes = ["dead"] * (not weights) + ["shared"] * shared
            rows.append([shown(pattern), str(observations), str(weights), ", ".join(notes)])
        return f"{text}\n\n{aligned(rows)}" if self.patterns else text


def describe_model(model: Parameters) -> Info:
    items, labels = model.patterns.items, model.labels.tolist()
    columns = sorted({marker.column for pattern in items for marker in pattern.markers})
    return Info(
        model.type,
        model.by_line,
        list(map(to_str, labels)),
        read_scheme(labels, guess=True).name,
        model.observations.size,
        int(model.block_starts()[-1]),
        len(model.weights.keys),
        columns if items else None,
        [to_str(line) for line in model.patterns._replace(items=()).sources],
        _describe_patterns(model) if items else [],
    )


def _describe_patterns(model: Parameters) -> list[PatternInfo]:
    items = model.patterns.items
    shapes = [shape_of(pattern, b"u" * model.by_line) for pattern in items]
    uses = Counter(shapes)
    owners = owners_of(model.observations, list(uses)) + 1
    counts = (
        np.bincount(x, minlength=len(uses) + 1)[1:].tolist()
        for x in (owners, owners[observation_of(model.weights.keys)])
    )
    by_shape = {shape: (n, active) for shape, n, active in zip(uses, *counts, strict=True)}
    return [
        PatternInfo(to_str(pattern.source), *by_shape[shape], uses[shape] > 1)
        for pattern, shape in zip(items, shapes, strict=True)
    ]
