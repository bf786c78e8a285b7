"""Paired randomisation tests: how often swapping two models' outputs at random, sequence by
sequence, makes them differ as much as they do. Tokens of one sequence fail together, so a test
over tokens would be too sure.
"""

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.evaluation.schemes import Scheme
from wapyti.evaluation.scoring import match_entities

ROUNDS = 9_999  # so the least p-value is 0.0001
SEED = 0


def p_values(
    scheme: Scheme, bounds: Array, gold: Array, new: Array, old: Array
) -> tuple[float, float]:
    """Of the differences in token accuracy and in entity F1, from three arrays of label numbers."""
    right, entities = [], []
    for side in new, old:
        right.append(np.diff(np.searchsorted(np.flatnonzero(side == gold), bounds)))
        matched = match_entities(scheme, gold, side, bounds)
        entities.append(np.column_stack([np.diff(e.begins.searchsorted(bounds)) for e in matched]))
    gains = right[0] - right[1]
    moved = _swapped(entities[0] - entities[1])
    return (
        _share_as_large(gains.sum() - 2 * _swapped(gains[:, None])[:, 0]),
        _share_as_large(_f1(entities[0].sum(0) - moved) - _f1(entities[1].sum(0) + moved)),
    )


def _f1(counts: Array) -> Array:
    """From [rounds, 3]: gold, predicted and correct entities."""
    return 2 * counts[:, 2] / np.maximum(counts[:, 0] + counts[:, 1], 1)


def _swapped(differences: Array) -> Array:
    """[1 + ROUNDS, columns]: the sum of the rows that each round swaps. The first swaps none.

    Of equal rows only the number swapped matters, so the work follows the distinct rows.
    """
    random, moved = np.random.default_rng(SEED), np.zeros((1 + ROUNDS, differences.shape[1]), int)
    rows = np.unique(differences[differences.any(axis=1)], axis=0, return_counts=True)
    for row, count in zip(*rows, strict=True):
        moved[1:] += np.outer(random.binomial(count, 0.5, ROUNDS), row)
    return moved


def _share_as_large(differences: Array) -> float:
    """The first difference is the real one."""
    return float(np.mean(np.abs(differences) >= abs(differences[0]) - 1e-12))
