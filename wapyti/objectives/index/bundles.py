"""Bundles: observations that often occur together, handled as one.

A word comes with its prefixes, a tag trigram with its bigrams, and flags come in few combinations.
Giving each frequent combination an id of its own shortens every token's row: its weights are summed
once per evaluation, and its gradient is handed on to its members. The objective does not change.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import NO_VALUES, Rows, empty_rows, renumber, share_rows, stack_rows
from wapyti.compiled.scalar import local_words
from wapyti.compiled.threads import Team
from wapyti.features.vocabulary import number_rows
from wapyti.lattice.dense_rows import DenseRows
from wapyti.objectives.index.grouping import entry_at, group_places

MOST_PLACES = 256
FEWEST_TOKENS = 4  # rarer combinations save nothing


class Bundled(NamedTuple):
    rows: Rows  # bundle b stands in them as n_observations + b
    members: Rows  # each bundle's observations


class _Plan(NamedTuple):
    groups: Array  # [places]: each one's, or the number of groups
    leads: Array  # bool [places]: whether it is the first of its group
    bundles: Array  # int32 [groups, rows]: the bundle that a row has there, or -1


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
    members, first = [empty_rows(0)], n_observations
    plan = _Plan(
        groups=np.full(n_places, len(groups)),
        leads=np.zeros(n_places, bool),
        bundles=np.empty((len(groups), len(rows.starts) - 1), np.int32),
    )
    for g, (places, (which, combinations)) in enumerate(zip(groups, found, strict=True)):
        chosen = (gains[g] > least) & (combinations[:, 0] >= 0)
        numbers = np.where(chosen, first + np.cumsum(chosen) - 1, -1).astype(np.int32)
        plan.groups[places], plan.leads[places[0]], plan.bundles[g] = g, True, numbers[which]
        kept = combinations[chosen]
        members.append(Rows(np.arange(0, kept.size + 1, len(places)), kept.ravel(), NO_VALUES))
        first += len(kept)
    del found
    jobs = [partial(_shortened, rows, plan, *part) for part in share_rows(rows, team.size)]
    same = np.arange(n_observations, dtype=np.int32)  # renumbering drops the entries that are -1
    return Bundled(stack_rows(team.together(*jobs)), renumber(stack_rows(members), same))


def _shortened(rows: Rows, plan: _Plan, first: int, end: int) -> Rows:
    ids = np.empty(rows.starts[end] - rows.starts[first], np.int32)
    out = Rows(np.zeros(end - first + 1, np.int64), ids, NO_VALUES)
    return out._replace(ids=ids[: _shorten(rows, plan, first, out)])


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
def _shorten(rows: Rows, plan: _Plan, first: int, out: Rows) -> int:
    """Copy rows from `first` on. A bundle takes its group's first place, and the others go."""
    bundles, n, n_groups = local_words(), 0, len(plan.bundles)
    bundles[n_groups] = -1
    for i in range(len(out.starts) - 1):
        for g in range(n_groups):
            bundles[g] = plan.bundles[g, first + i]
        ids = rows.ids[rows.starts[first + i] : rows.starts[first + i + 1]]
        for place in range(len(ids)):
            found = bundles[plan.groups[place]] if place < len(plan.groups) else -1
            out.ids[n] = max(found, ids[place])  # bundles are numbered after all observations
            n += (found < 0) | plan.leads[min(place, len(plan.leads) - 1)]
        out.starts[i + 1] = n
    return n
