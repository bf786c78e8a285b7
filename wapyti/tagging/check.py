"""Wapiti's report for `label --check`."""

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.tagging.decoding import Decoding


def count_errors(decoding: Decoding) -> Array:
    """Counts that add up: sequences, wrong sequences, then by label: gold, predicted, both."""
    gold, best, y = decoding.corpus.gold[decoding.rows], decoding.paths[0], decoding.scorer.n_labels
    wrong = np.logical_or.reduceat(gold != best, decoding.edges[:-1])
    labels = gold[gold >= 0], best, best[gold == best]
    return np.concatenate(
        [[len(wrong), wrong.sum()], *(np.bincount(x, minlength=y) for x in labels)]
    )


def report(counts: Array, labels: list[bytes]) -> list[str]:
    gold, predicted, both = counts[2:].reshape(3, -1)
    n_tokens = predicted.sum()
    lines = [
        f"    Nb sequences  : {counts[0]}",
        f"    Token error   : {100 * (n_tokens - both.sum()) / max(n_tokens, 1):5.2f}%",
        f"    Sequence error: {100 * counts[1] / max(counts[0], 1):5.2f}%",
        "* Per label statistics",
    ]
    for label, g, p, hits in zip(labels, gold, predicted, both, strict=True):
        name = label.decode(errors="backslashreplace") + " " * (6 - len(label))
        precision, recall = hits / max(p, 1), hits / max(g, 1)
        f1 = 2 * (precision * recall) / (precision + recall) if hits else 0
        lines.append(f"    {name}  Pr={precision:.2f}  Rc={recall:.2f}  F1={f1:.2f}")
    return lines
