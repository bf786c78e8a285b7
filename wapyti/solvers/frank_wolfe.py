"""Block-coordinate Frank-Wolfe with pairwise steps, for the structural SVM.

    primal(w) = |w|^2 / 2 + sum over sequences s of cost[s] * hinge_s(w)

The dual spreads a mass of cost[s] over the paths of each sequence:

    v = sum of mass * (Psi(gold) - Psi(path))       w = v, clipped at 0 where it must be >= 0
    dual = sum of mass * loss(path) - |w|^2 / 2

A step visits one sequence and moves mass from the worst of its paths to the best of all paths.
Steps depend on each other, so one thread takes them. After each round of steps, all threads measure
the primal at the round's mean weights, which are much steadier than the last. That also shows each
sequence's share of the gap, and the next round visits the large shares more often.

A weight whose values reach a large c would make every step c^2 times shorter. It is tied to an
anchor instead, by a term (1 / pace - 1) (w - anchor)^2 / 2 with pace = 1 / c^2. That makes it

    w = pace v + (1 - pace) anchor

After each round the anchor moves to the weight. This is the proximal point method: the term ends at
0, and the optimum is the same. To prove a small gap would take c times more precision, so the gap
takes it that such a weight is within |w| + 1 / c of its optimum.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from wapyti.capacity import require
from wapyti.compiled.jit import Array, helper, inline, kernel
from wapyti.compiled.rows import NO_VALUES
from wapyti.compiled.simd import aligned
from wapyti.compiled.tasks import claim
from wapyti.compiled.threads import Team, split_by_cost
from wapyti.objectives.index.scales import LARGE, paces_of
from wapyti.objectives.margin.hinge import (
    TOKENS_PER_TASK,
    Layout,
    Truth,
    add_difference,
    loss_of,
    search,
    shortfall,
)
from wapyti.objectives.margin.workspace import Change, Workspace

VISITS = 2  # per sequence and round, on average
LEAST_TOKENS = 10_000  # per round, so that on small data the fixed costs of a round do not show
EVEN_SHARE = 0.3  # of the visits ignore the gaps, which go stale
NO_BOUNDS = np.empty(0, bool)


class Round(NamedTuple):
    number: int  # from 1
    weights: Array  # float64 [weights], overwritten by the next round
    objective: float  # the primal at those weights
    gap: float  # the optimum is at most this much lower


class Support(NamedTuple):
    """The paths that have mass: a linked list per sequence s, which starts at entry s."""

    following: Array  # int64 [entries]: the next entry, or -1
    masses: Array  # float64 [entries]: an entry with none is free for its sequence to reuse
    losses: Array  # float64 [entries]
    starts: Array  # int64 [entries]: where the path is in `states`
    states: Array  # STATE
    used: Array  # int64 [2]: how many entries and states are taken


class Point(NamedTuple):
    """Each float64 [weights]."""

    free: Array  # v
    weights: Array  # w; the same array if there are no bounds
    lag: Array  # v less its mean over the round
    nonnegative: Array  # bool [weights], if `bounded`
    bounded: bool
    paces: Array  # if `paced`; `free` then holds w before clipping
    paced: bool


class _Measures(NamedTuple):
    """Each float64 [sequences]."""

    costs: Array
    hinges: Array
    gaps: Array


def minimise(
    layout: Layout,
    truth: Truth,
    costs: Array,
    team: Team,
    seed: int = 0,
    nonnegative: Array = NO_BOUNDS,
) -> Iterator[Round]:
    """Rounds without end, from w = 0. A sequence whose cost is 0 is left out."""
    n_weights, lengths, bounded = layout.n_weights, np.diff(layout.bounds), len(nonnegative) > 0
    needed = (41 if bounded else 32) * n_weights  # the vectors below
    require(needed, "training", "an SVM holds a weight for every feature, so use fewer")
    costs = costs * (lengths > 0)
    free, mean = _zeros(n_weights), _zeros(n_weights)
    weights = _zeros(n_weights) if bounded else free
    paces = _paces(layout)
    point = Point(free, weights, np.zeros(n_weights), nonnegative, bounded, paces, len(paces) > 0)
    tied = np.flatnonzero(paces < 1)
    anchors = np.zeros(len(tied))
    touched = np.empty(2 * layout.most_features(), np.int64)
    used, listed = np.zeros(1, np.int64), np.zeros(n_weights * layout.has_columns(), bool)
    change = Change(np.zeros(n_weights), touched, np.empty(len(touched)), used, listed)
    support = _all_on_gold(layout.bounds, truth.path, costs)
    tasks = split_by_cost(layout.bounds, TOKENS_PER_TASK)
    stepping = layout.workspace(weights)
    measuring = [layout.workspace(mean) for _ in range(min(team.size, len(tasks)))]
    hinges, gaps = np.zeros(len(costs)), np.zeros(len(costs))
    measures = _Measures(costs, hinges, gaps)
    random = np.random.default_rng(seed)
    for number in count(1):
        visits = _plan(costs > 0, lengths, gaps, random)
        support = _with_room(support, len(visits), int(lengths[visits].sum()))
        _take_steps(layout, truth, visits, support, point, change, stepping)
        last_square, mean_square = _average(point, mean)
        team.run(_measure, len(tasks) - 1, tasks, layout, truth, support, measures, each=measuring)
        primal = mean_square / 2 + float((costs * hinges).sum())
        entries = slice(support.used[0])
        dual = float((support.masses[entries] * support.losses[entries]).sum()) - last_square / 2
        if point.paced:
            dual -= _move_anchors(point, tied, anchors, mean)
        yield Round(number, mean, primal, max(primal - dual, 0.0))


def is_solved(last: Round, c: float, epsilon: float) -> bool:
    """dlib's rule: epsilon bounds the gap in units of mean loss per sequence."""
    return last.gap < c * epsilon


def _paces(layout: Layout) -> Array:
    """float64 [weights], or empty if no value is large."""
    values = [rows.values for rows in layout.entries()]
    values += [getattr(rows, "matrix", NO_VALUES) for rows in layout.entries()]
    if max(max(x.max(initial=0), -x.min(initial=0)) for x in values) <= LARGE:
        return NO_VALUES
    return paces_of(layout.largest_values())


def _move_anchors(point: Point, tied: Array, anchors: Array, mean: Array) -> float:
    """To the round's mean. Returns how far the dual falls short of its value where v = w."""
    paces, weights = point.paces[tied], point.weights[tied]
    pull = (1 / paces - 1) * (weights - anchors)  # v - w
    off = np.minimum(np.abs(pull), np.abs(weights) + np.sqrt(paces))  # from the optimum, at worst
    point.free[tied] += (1 - paces) * (mean[tied] - anchors)
    if point.bounded:
        free = point.free[tied]
        point.weights[tied] = np.where(point.nonnegative[tied], np.maximum(free, 0), free)
    anchors[:] = mean[tied]
    return float((pull * weights + off * (np.abs(pull) - off / 2)).sum())


def _zeros(n: int) -> Array:
    vector = aligned(1, n, np.float64)[0]
    vector[:] = 0
    return vector


def _all_on_gold(bounds: Array, gold: Array, costs: Array) -> Support:
    n = len(costs)
    used = np.array([n, len(gold)])
    return Support(np.full(n, -1), costs.copy(), np.zeros(n), bounds[:-1].copy(), gold.copy(), used)


def _with_room(support: Support, entries: int, states: int) -> Support:
    """Make sure that so many more will fit."""

    def grown(array: Array, used: int, more: int) -> Array:
        if used + more <= len(array):
            return array
        larger = np.empty(2 * used + more, array.dtype)
        larger[:used] = array[:used]
        return larger

    following, masses, losses, starts = (grown(a, support.used[0], entries) for a in support[:4])
    pool = grown(support.states, support.used[1], states)
    return Support(following, masses, losses, starts, pool, support.used)


def _plan(wanted: Array, lengths: Array, gaps: Array, random: np.random.Generator) -> Array:
    """The sequences that a round visits, in order."""
    n = int(wanted.sum())
    if n == 0:
        return np.empty(0, np.int64)
    n_visits = max(VISITS * n, int(LEAST_TOKENS / lengths[wanted].mean()))
    shares = wanted / n
    if gaps.sum() > 0:
        shares = EVEN_SHARE * shares + (1 - EVEN_SHARE) * gaps / gaps.sum()
    marks = (np.cumsum(shares * n_visits) + random.random()).astype(np.int64)
    return random.permutation(np.arange(len(shares)).repeat(np.diff(marks, prepend=0)))


@kernel
def _take_steps(
    layout: Layout,
    truth: Truth,
    visits: Array,
    support: Support,
    point: Point,
    change: Change,
    space: Workspace,
) -> None:
    for i in range(len(visits)):
        s = visits[i]
        first, n = layout.bounds[s], layout.bounds[s + 1] - layout.bounds[s]
        search(layout, truth, space, first, n)
        worst, slope, known, vacant = -1, 0.0, -1, -1
        entry = s
        while entry >= 0:
            if support.masses[entry] > 0:
                behind, same = shortfall(space, first, support.states[support.starts[entry] :][:n])
                known = entry if same else known
                if behind > slope:
                    worst, slope = entry, behind
            else:
                vacant = entry
            entry = support.following[entry]
        if worst < 0:
            continue
        add_difference(
            layout, change, first, support.states[support.starts[worst] :][:n], space.path[:n]
        )
        moved = _move(point, change, slope, support.masses[worst], i / len(visits))
        if known < 0:
            known = vacant if vacant >= 0 else _append(support, s, n)
            support.losses[known] = loss_of(truth, first, space.path[:n])
            for t in range(n):
                support.states[support.starts[known] + t] = space.path[t]
        support.masses[worst] -= moved
        support.masses[known] += moved


@inline
def _append(support: Support, s: int, n: int) -> int:
    """A new entry for sequence s, with no mass."""
    entry = support.used[0]
    support.starts[entry], support.masses[entry] = support.used[1], 0.0
    support.following[entry], support.following[s] = support.following[s], entry
    support.used[0] += 1
    support.used[1] += n
    return entry


# Along v + step * d the dual rises at `slope` and bends by |d|^2, less the weights that stay
# clipped all the way. With no bounds the step is exact; with them it may fall short, never over.
@helper
def _move(point: Point, change: Change, slope: float, most: float, elapsed: float) -> float:
    """Take the best step of at most `most` along `change`, and clear it. Returns the step."""
    bounded, bend = point.bounded, 0.0
    touched, d = change.touched[: change.used[0]], change.dense
    for k in range(len(touched)):
        j = touched[k]
        move = d[j] * point.paces[j] if point.paced else d[j]
        if not (bounded and point.nonnegative[j]) or point.free[j] + max(0.0, most * move) > 0:
            bend += d[j] * move
        change.values[k], d[j] = move, 0.0  # so that a repeated index counts once
        if len(change.listed):
            change.listed[j] = False
    step = slope / bend if slope < most * bend else most
    for k in range(len(touched)):
        j, amount = touched[k], step * change.values[k]
        if amount != 0:
            point.free[j] += amount
            point.lag[j] += amount * elapsed
            if bounded:
                point.weights[j] = _clip(point, j, point.free[j])
    change.used[0] = 0
    return step


@inline
def _clip(point: Point, j: int, x: float) -> float:
    return 0.0 if point.bounded and point.nonnegative[j] and x < 0 else x


@kernel
def _average(point: Point, mean: Array) -> tuple[float, float]:
    """End the round: fill `mean`, and return the squared norms of the last and mean weights."""
    last_square, mean_square = 0.0, 0.0
    for j in range(len(mean)):
        mean[j] = _clip(point, j, point.free[j] - point.lag[j])
        point.lag[j] = 0.0
        last_square += point.weights[j] * point.weights[j]
        mean_square += mean[j] * mean[j]
    return last_square, mean_square


@kernel
def _measure(
    queue: Array,
    tasks: Array,
    layout: Layout,
    truth: Truth,
    support: Support,
    measures: _Measures,
    space: Workspace,
) -> None:
    costs, hinges, gaps = measures
    for task in claim(queue):
        for s in range(tasks[task], tasks[task + 1]):
            if costs[s] == 0:
                continue
            first, n = layout.bounds[s], layout.bounds[s + 1] - layout.bounds[s]
            search(layout, truth, space, first, n)
            hinges[s] = shortfall(space, first, truth.path[first : first + n])[0]
            gap, entry = 0.0, s
            while entry >= 0:
                if support.masses[entry] > 0:
                    behind = shortfall(space, first, support.states[support.starts[entry] :][:n])[0]
                    gap += support.masses[entry] * behind
                entry = support.following[entry]
            gaps[s] = max(gap, 0.0)
