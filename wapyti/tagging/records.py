"""Labelled sequences as plain data, with probabilities: what `label --json` writes."""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from wapyti.evaluation.schemes import read_scheme, spans
from wapyti.features.columns import Batch
from wapyti.features.strings import to_str
from wapyti.tagging.decoding import Decoding

Record = dict[str, Any]
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class Describer:
    def __init__(self, labels: list[bytes]) -> None:
        self.scheme = read_scheme(labels, guess=True)
        self.names = np.array([to_str(label) for label in labels], object)
        self.types = [to_str(name) for name in self.scheme.types]

    def records(self, decoding: Decoding, batch: Batch) -> Iterator[Record]:
        best, edges = decoding.paths[0], decoding.edges
        words = batch.fields(batch.first_fields[decoding.rows]).tolist()
        tokens = to_str(b"\n".join(words)).split("\n")
        labels = self.names[decoding.paths].tolist()
        chosen = np.minimum(decoding.marginals[np.arange(len(best)), best], 1)
        marginals = chosen.tolist()
        # The expected share of wrong labels. A path's probability would just fall with its length.
        doubts = (np.add.reduceat(1 - chosen, edges[:-1]) / np.diff(edges)).tolist()
        lines = batch.origin[decoding.bounds[:-1]].tolist()
        probabilities = decoding.probabilities().T.tolist()
        found = np.column_stack(spans(self.scheme, best, edges)).astype(np.int64)
        chances = decoding.span_probabilities(self.scheme, found).tolist()
        entities = list(zip(found.tolist(), chances, strict=True))
        cuts = np.searchsorted(found[:, 0], edges).tolist()
        for s, (a, b) in enumerate(pairwise(edges.tolist())):
            record = {
                "tokens": tokens[a:b],
                "labels": labels[0][a:b],
                "marginals": marginals[a:b],
                "probability": probabilities[s][0],
                "uncertainty": doubts[s],
                "spans": [
                    {"type": self.types[kind], "begin": i - a, "end": j - a, "probability": chance}
                    for (i, j, kind), chance in entities[cuts[s] : cuts[s + 1]]
                ],
            }
            if batch.name is not None:
                record["line"] = lines[s]
            if len(labels) > 1:
                record["alternatives"] = [
                    {"labels": labels[r][a:b], "probability": probabilities[s][r]}
                    for r in range(1, decoding.found[s])
                ]
            yield record

    def format(self, decoding: Decoding, batch: Batch) -> bytes:
        """A line of UTF-8 per sequence. A byte XX that is not UTF-8 is written as \\udcXX."""
        lines = "".join([_encode(record) + "\n" for record in self.records(decoding, batch)])
        return lines.encode(errors="backslashreplace")
