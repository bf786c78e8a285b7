"""Paired randomisation tests: how often swapping two models' outputs at random, sequence by
sequence, makes them differ as much as they do. Tokens of one sequence fail together, so a test
over tokens would be too sure.
"""

import numpy as np

from wapyti.compiled.jit import Array

ROUNDS = 9_999  # so the least p-value is 0.0001
SEED = 0


def accuracy_p_value(gains: Array) -> float:
    """gains[sequences]: how many more tokens the new model has right."""
    moved = _swapped(gains[:, None])[:, 0]
    return _share_as_large(gains.sum() - 2 * moved)


def f1_p_value(new: Array, old: Array) -> float:
    """From each model's [sequences, 3]: gold, predicted and correct entities."""
    moved = _swapped(new - old)
    return _share_as_large(_f1(new.sum(axis=0) - moved) - _f1(old.sum(axis=0) + moved))


def _f1(counts: Array) -> Array:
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
