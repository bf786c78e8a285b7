"""Labelled sequences as plain data, with probabilities: what `label --json` writes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.evaluation.schemes import read_scheme, spans
from wapyti.features.columns import Batch
from wapyti.features.strings import Strings, to_str, to_strings
from wapyti.lazy import cached_property
from wapyti.tagging.decoding import Decoding
from wapyti.tagging.json_lines import Figures, json_lines, quoted

Record = dict[str, Any]


class Describer:
    def __init__(self, labels: list[bytes]) -> None:
        self.labels, self.scheme = labels, read_scheme(labels, guess=True)
        self.names = np.array([to_str(label) for label in labels], object)
        self.types = [to_str(name) for name in self.scheme.types]

    def records(self, decoding: Decoding, batch: Batch) -> Iterator[Record]:
        figures, edges = self._figures(decoding), decoding.edges
        words = batch.fields(batch.first_fields[decoding.rows]).tolist()
        tokens = to_str(b"\n".join(words)).split("\n")
        labels = self.names[decoding.paths].tolist()
        marginals, found, chances, probabilities, uncertainties = (x.tolist() for x in figures[3:])
        entities = list(zip(found, chances, strict=True))
        cuts = np.searchsorted(figures.spans[:, 0], edges).tolist()
        for s, (a, b) in enumerate(pairwise(edges.tolist())):
            record = {
                "tokens": tokens[a:b],
                "labels": labels[0][a:b],
                "marginals": marginals[a:b],
                "probability": probabilities[0][s],
                "uncertainty": uncertainties[s],
                "spans": [
                    {"type": self.types[kind], "begin": i - a, "end": j - a, "probability": chance}
                    for (i, j, kind), chance in entities[cuts[s] : cuts[s + 1]]
                ],
            }
            if batch.name is not None:
                record["line"] = int(batch.origin[decoding.bounds[s]])
            if len(labels) > 1:
                record["alternatives"] = [
                    {"labels": labels[r][a:b], "probability": probabilities[r][s]}
                    for r in range(1, decoding.found[s])
                ]
            yield record

    def format(self, decoding: Decoding, batch: Batch) -> Array:
        """The records of a file's sequences, a line of JSON each."""
        lines = batch.origin[decoding.bounds[:-1]]
        tokens = quoted(batch.fields(batch.first_fields[decoding.rows]))
        return json_lines(self._figures(decoding), lines, tokens, *self._quoted)

    @cached_property
    def _quoted(self) -> list[Strings]:
        return [quoted(to_strings(names)) for names in (self.labels, self.scheme.types)]

    def _figures(self, decoding: Decoding) -> Figures:
        best, edges = decoding.paths[0], decoding.edges
        marginals = np.minimum(decoding.marginals[np.arange(len(best)), best], 1)
        found = np.column_stack(spans(self.scheme, best, edges)).astype(np.int64, copy=False)
        chances = decoding.span_probabilities(self.scheme, found)
        # The expected share of wrong labels. A path's probability would just fall with its length.
        uncertainties = np.add.reduceat(1 - marginals, edges[:-1]) / np.diff(edges)
        return Figures(
            edges,
            decoding.paths,
            decoding.found,
            marginals,
            found,
            chances,
            decoding.probabilities(),
            uncertainties,
        )
