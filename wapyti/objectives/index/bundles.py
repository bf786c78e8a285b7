"""Bundles: observations that often occur together, handled as one.

A word comes with its prefixes, a tag trigram with its bigrams, and flags come in few combinations.
Giving each frequent combination an id of its own shortens every token's row: its weights are summed
once per evaluation, and its gradient is handed on to its members. The objective does not change.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import NO_VALUES, Rows, empty_rows, renumber, stack_rows
from wapyti.compiled.threads import Team
from wapyti.features.vocabulary import number_rows
from wapyti.lattice.dense_rows import DenseRows
from wapyti.objectives.index.grouping import entry_at, group_places

MOST_PLACES = 256
FEWEST_TOKENS = 4  # rarer combinations save nothing


class Bundled(NamedTuple):
    rows: Rows  # bundle b stands in them as n_observations + b
    members: Rows  # each bundle's observations


def bundle(rows: Rows, n_observations: int, most: int, team: Team) -> Bundled:
    """At most `most` bundles, those that save the most."""
    if isinstance(rows, DenseRows):
        sparse, shared = bundle(Rows(*rows[:3]), n_observations, most, team)
        return Bundled(DenseRows(*sparse, rows.matrix, rows.columns), shared)
    n_places = int(min(np.diff(rows.starts).max(initial=0), MOST_PLACES))
    if n_places < 3 or (rows.values != 1).any():
        return Bundled(rows, empty_rows(0))
    groups = group_places(rows, n_places)
    found = team.together(*(partial(_combinations, rows, places) for places in groups))
    gains = [np.bincount(which) for which, _ in found]
    gains = [
        (c - 1) * (len(p) - 1) * (c >= FEWEST_TOKENS) for c, p in zip(gains, groups, strict=True)
    ]
    ranked = np.sort(np.concatenate([[0], *gains]))[::-1]
    least = ranked[min(most, len(ranked) - 1)]
    ids, members, first = rows.ids.copy(), [empty_rows(0)], n_observations
    for places, (which, combinations), gain in zip(groups, found, gains, strict=True):
        chosen = (gain > least) & (combinations[:, 0] >= 0)
        _replace(
            rows.starts, places, which, np.where(chosen, first + np.cumsum(chosen) - 1, -1), ids
        )
        kept = combinations[chosen]
        members.append(Rows(np.arange(0, kept.size + 1, len(places)), kept.ravel(), NO_VALUES))
        first += len(kept)
    same = np.arange(first, dtype=np.int32)  # renumbering drops the entries that are -1
    return Bundled(
        renumber(Rows(rows.starts, ids, NO_VALUES), same), renumber(stack_rows(members), same)
    )


def _combinations(rows: Rows, places: Array) -> tuple[Array, Array]:
    """Which combination each row has at these places, and the combinations [n, places]."""
    matrix = np.empty((len(rows.starts) - 1, len(places)), np.int32)
    _collect(rows, places, matrix)
    return number_rows(matrix)


@kernel
def _collect(rows: Rows, places: Array, out: Array) -> None:
    for t in range(len(rows.starts) - 1):
        for i in range(len(places)):
            out[t, i] = entry_at(rows, t, places[i])


@kernel
def _replace(starts: Array, places: Array, which: Array, bundles: Array, ids: Array) -> None:
    """Where a row's combination is a bundle, put that in its first place and -1 in the others."""
    for t in range(len(which)):
        if bundles[which[t]] >= 0:
            for place in places:
                if starts[t] + place < starts[t + 1]:
                    ids[starts[t] + place] = -1
            ids[starts[t] + places[0]] = bundles[which[t]]
