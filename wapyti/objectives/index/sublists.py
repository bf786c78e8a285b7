"""Cutting long lists of tokens into sublists, whose residuals are summed first.

No thread is then left alone with one frequent observation. And a sublist keeps to one stretch of
the corpus, whose residuals stay in the cache while all its sublists are summed.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import NO_VALUES, Rows, stack_rows, starts_of, take_rows
from wapyti.compiled.threads import split_by_cost
from wapyti.objectives.index.token_index import TASK_COST

STRETCH_BYTES = 1 << 23  # of residuals
FEWEST_TOKENS = 32  # in a shorter sublist, handing on the sum costs more than the cache saves


class Sublists(NamedTuple):
    """They hold the tokens of every bundle, and of each observation that has over `longest`."""

    tokens: Rows  # sublist i is row 2 i; the rows between mean nothing
    members: Rows  # each sublist's observations
    tasks: Array
    longest: int


def split_lists(tokens: Rows, members: Rows, n_observations: int, residuals: Array) -> Sublists:
    """`tokens` has a row per observation, and then one per bundle."""
    n_stretches = max(1, -(-residuals.nbytes // STRETCH_BYTES))
    grain = max(TASK_COST // residuals.shape[1], FEWEST_TOKENS)
    longest = min(grain, FEWEST_TOKENS * n_stretches) if n_stretches > 1 else grain
    long = np.flatnonzero(np.diff(tokens.starts[: n_observations + 1]) > longest).astype(np.int32)
    members = stack_rows([Rows(np.arange(len(long) + 1), long, NO_VALUES), members])
    lists = np.concatenate([long, np.arange(n_observations, len(tokens.starts) - 1)])
    firsts, lengths = tokens.starts[lists], np.diff(tokens.starts)[lists]
    counts = np.where(lengths > longest, np.maximum(n_stretches, lengths // grain + 1), 1)
    counts = np.minimum(counts, np.maximum(lengths // FEWEST_TOKENS, 1))
    which = np.arange(len(lists)).repeat(counts)
    nth = (np.arange(len(which)) - starts_of(counts)[which])[:, None] + [0, 1]
    edges = firsts[which, None] + lengths[which, None] * nth // counts[which, None]
    order = np.argsort(tokens.ids[edges.sum(axis=1) // 2], kind="stable")  # by the middle token
    tasks = split_by_cost(starts_of(edges[order, 1] - edges[order, 0]), grain)
    rows = tokens._replace(starts=edges[order].ravel())
    return Sublists(rows, take_rows(members, which[order]), tasks, longest)
