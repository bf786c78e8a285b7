"""L-BFGS, as OWL-QN when there is an L1 penalty.

It departs from the textbook in two ways that save most of the iterations: the two-loop recursion
starts from the inverse of a running estimate of the Hessian's diagonal, and the step's sign is
forced only on weights that are zero.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.simd import (
    LANES,
    lane_sum,
    load,
    load_padded,
    splat,
    store,
    vabs,
    vmax,
    vmin,
    where_positive,
)
from wapyti.compiled.tasks import claim, span_of
from wapyti.compiled.threads import Team
from wapyti.lattice.weights import Weights
from wapyti.objectives.base import ALL_OTHERS, NO_OTHERS, Evaluation, Gradient, Objective
from wapyti.options import Options
from wapyti.solvers.base import SHORT_SUM, Finished, Iterate, by_sign, penalised, pseudo_gradient
from wapyti.solvers.state import SPAN, State, W, vectors_of

G, H, HISTORY = 1, 2, 3  # rows: smooth gradient; curvature; then (step, gradient change) pairs
SUFFICIENT = 1e-4  # Armijo's share of the predicted decrease
FLOOR = 0.2  # added to the curvature, which is nearly 0 for rare features
LONGEST_STEP = 4.0  # an unlikely label has a gradient but hardly any curvature, and would leap
MIX = 0.3  # the newest curvature's share of the running mean
NEGLIGIBLE = 1e-9  # a relative decrease that float32 cannot show
NO_DIVISION = 0.0
NO_ROW = -1


class _Penalties(NamedTuple):
    rho1: float
    rho2: float


class _Turn(NamedTuple):
    """A sweep of the two-loop recursion: it ends one update and takes the next one's sums."""

    row: int  # q += factor * rows[row]
    factor: float
    scale: float  # then q *= scale / H, unless it is NO_DIVISION
    a: int  # the rows that are summed
    b: int


def n_rows(options: Options) -> int:
    return HISTORY + 2 * options.histsz


def check_state(facts: dict, n_saved: int) -> bool:
    """Give a saved state's facts their types. Returns whether they fit so many rows."""
    order, pairs = [int(row) for row in facts["order"]], range(HISTORY, n_saved - 1, 2)
    pending = bool(facts["pending"] and order)
    facts.update(order=order, pending=pending, objective=float(facts["objective"]))
    return bool(n_saved % 2 and pairs and len(set(order) & set(pairs)) == len(order))


def solve(
    objective: Objective, start: Weights, options: Options, team: Team, state: State
) -> Iterator[Iterate]:
    search = _Search(objective, options, team, state)
    search.begin(start)
    while True:
        search.take_gradient()
        iterate = search.step()
        if iterate is None and state.facts["order"]:  # the history may mislead
            state.facts["order"] = []
            iterate = search.step()
        if iterate is None:
            raise Finished("no step improves the objective")
        yield iterate


class _Search:
    """facts: the objective; `order`, the history's rows, oldest first; and whether the newest
    pair is `pending`, still without its gradient change."""

    def __init__(self, objective: Objective, options: Options, team: Team, state: State) -> None:
        self.objective, self.options, self.team, self.state = objective, options, team, state
        self.facts, self.rho1, self.rho2 = state.facts, options.rho1, options.rho2

    def begin(self, start: Weights) -> None:
        state, facts = self.state, self.facts
        state.begin(start, n_rows(self.options), self.objective.scales, self.team)
        order = facts.get("order", [])
        if len(state.rows) != n_rows(self.options):  # restored with another histsz
            order = order[-self.options.histsz :]
            kept = [W, G, H, *(row + i for row in order for i in (0, 1))]
            spare = n_rows(self.options) - len(kept)
            state.rows = np.pad(state.rows[kept], ((0, spare), (0, 0)))
            order = list(range(HISTORY, len(kept), 2))
        self.at = self.objective.evaluate(state.row(W))  # always that of the state's weights
        value = penalised(state.row(W), self.at, self.rho1, self.rho2, self.team).objective
        if state.continues(value):
            value = facts["objective"]  # as it was rounded then, so that the steps are the same
        elif facts.get("pending"):
            order, facts["pending"] = order[:-1], False  # its old gradient is another objective's
        facts.update(order=order, objective=value, pending=facts.get("pending", False))

    def take_gradient(self) -> None:
        state, facts = self.state, self.facts
        threshold = NO_OTHERS if self.options.clip else self.rho1
        kept = state.row(H if threshold == ALL_OTHERS else W)  # without L1, none leaves
        n_used = max(facts["order"], default=HISTORY - 2) + 2
        gradient = self.at.gradient(kept, threshold)
        state.move_to(gradient.keys, self.team, n_used)
        change = facts["order"][-1] + 1 if facts["pending"] else NO_ROW
        rhos = _Penalties(self.rho1, self.rho2)
        slope, size, *_ = state.sweep(self.team, _absorb, gradient, change, rhos, state.scales)
        facts["pending"] = False
        if math.sqrt(slope) <= self.options.gradeps * max(math.sqrt(size), 1):
            raise Finished("the gradient is zero")

    def step(self) -> Iterate | None:
        """A backtracking line search along the quasi-Newton direction."""
        state, value = self.state, self.facts["objective"]
        direction, slope, informed = self._direction()
        if not slope < 0:
            return None
        length = 1.0 if informed else min(1.0, value / -slope)  # the objective cannot go below 0
        trial = np.empty(len(direction), np.float32)
        weights = Weights(state.keys, trial[: len(state.keys)])
        for _ in range(self.options.maxls):
            if -slope * length <= NEGLIGIBLE * value:
                return None
            sums = state.sweep(self.team, _try, direction, length, self.rho1, trial)
            at = self.objective.evaluate(weights)
            reached = at.loss + self.rho1 * sums[0] + self.rho2 / 2 * sums[1]
            if reached < value + SUFFICIENT * min(sums[2], 0):
                self._accept(trial, at, reached)
                return Iterate(weights, reached, at, reached)
            excess = reached - value - sums[2]  # fit a parabola, and go to its lowest point
            length *= min(max(-sums[2] / (2 * excess), 0.1), 0.5) if excess > 0 else 0.1
        return None

    def _direction(self) -> tuple[Array, float, bool]:
        """The two-loop recursion. Also the slope along it, and whether any history was of use.

        Coordinates leave the free set, so a pair's s.y is taken anew: it may have turned negative.
        """
        state, team, rho1 = self.state, self.team, self.rho1
        q = np.empty(state.rows.shape[1], np.float32)
        state.sweep(team, _steepest, q, rho1)
        used: list[tuple[int, float, float]] = []
        scale, row, factor = 1.0, W, 0.0
        for s in reversed(self.facts["order"]):
            sq, sy, yy, _ = state.sweep(team, _update, q, _Turn(row, factor, NO_DIVISION, s, s + 1))
            row, factor = s + 1, -sq / sy if sy > 1e-10 * yy > 0 else 0.0
            if sy > 1e-10 * yy > 0:
                scale = scale if used else sy / yy
                used.append((s, sq / sy, sy))
        informed = bool(used)
        for s, alpha, sy in reversed(used):
            yq, *_ = state.sweep(team, _update, q, _Turn(row, factor, scale, s + 1, s + 1))
            row, factor, scale = s, alpha - yq / sy, NO_DIVISION
        state.sweep(team, _update, q, _Turn(row, factor, scale, W, W))
        return q, state.sweep(team, _constrain, q, rho1)[0], informed

    def _accept(self, trial: Array, at: Evaluation, value: float) -> None:
        self.at, order = at, self.facts["order"]
        unused = [row for row in range(HISTORY, len(self.state.rows), 2) if row not in order]
        order.append(unused[0] if unused else order.pop(0))
        self.state.sweep(self.team, _move, trial, order[-1])
        self.facts.update(objective=value, pending=True)


@kernel
def _absorb(
    queue: Array,
    rows: Array,
    sums: Array,
    new: Gradient,
    change: int,
    rhos: _Penalties,
    scales: Array,
) -> None:
    """Take a gradient in. Newcomers (H = 0) get no change. Sums: |pseudo-gradient|^2, |w|^2.

    The sums, FLOOR and LONGEST_STEP are those of weights times their scales.
    """
    rho1, rho2 = rhos
    for task in claim(queue):
        slope = size = splat(rows, 0)
        for i in vectors_of(task, rows):
            w, h = load(rows, (W, i)), load(rows, (H, i))
            g = load_padded(new.values, i) + w * rho2
            pseudo = pseudo_gradient(w, g, rho1)
            brake, floor = vabs(pseudo) / LONGEST_STEP, splat(rows, FLOOR + rho2)
            if len(scales):
                c = load(scales, i)
                brake, floor, pseudo, w = brake * c, c * c * FLOOR + rho2, pseudo / c, w * c
            fresh = load_padded(new.curvature, i) + brake + floor
            if change != NO_ROW:
                store(rows, (change, i), where_positive(h, g - load(rows, (G, i)), 0.0))
            store(rows, (G, i), g)
            store(rows, (H, i), where_positive(h, h + (fresh - h) * MIX, fresh))
            slope, size = slope + pseudo * pseudo, size + w * w
        sums[task, 0], sums[task, 1] = lane_sum(slope), lane_sum(size)


@kernel
def _steepest(queue: Array, rows: Array, sums: Array, q: Array, rho1: float) -> None:
    for task in claim(queue):
        for i in vectors_of(task, rows):
            store(q, i, 0.0 - pseudo_gradient(load(rows, (W, i)), load(rows, (G, i)), rho1))


@kernel
def _update(queue: Array, rows: Array, sums: Array, q: Array, turn: _Turn) -> None:
    """Sums: a.q, a.b, b.b / H."""
    row, factor, scale, a, b = turn
    for task in claim(queue):
        aq = ab = bb = splat(rows, 0)
        for i in vectors_of(task, rows):
            x, u, v = (
                load(q, i) + load(rows, (row, i)) * factor,
                load(rows, (a, i)),
                load(rows, (b, i)),
            )
            if scale != NO_DIVISION:
                x = x * scale / vmax(load(rows, (H, i)), 1e-30)
            store(q, i, x)
            aq, ab = aq + u * x, ab + u * v
            if a != b:
                bb = bb + v * v / vmax(load(rows, (H, i)), 1e-30)
        sums[task, 0], sums[task, 1], sums[task, 2] = lane_sum(aq), lane_sum(ab), lane_sum(bb)


@kernel
def _constrain(queue: Array, rows: Array, sums: Array, q: Array, rho1: float) -> None:
    """A zero weight may only move against its pseudo-gradient. Sum: the slope."""
    for task in claim(queue):
        slope = splat(rows, 0)
        for i in vectors_of(task, rows):
            w, d = load(rows, (W, i)), load(q, i)
            pseudo = pseudo_gradient(w, load(rows, (G, i)), rho1)
            if rho1 > 0:
                d = where_positive(vabs(w), d, by_sign(pseudo, vmin(d, 0.0), vmax(d, 0.0), 0.0))
                store(q, i, d)
            slope = slope + d * pseudo
        sums[task, 0] = lane_sum(slope)


@kernel
def _try(
    queue: Array, rows: Array, sums: Array, q: Array, length: float, rho1: float, out: Array
) -> None:
    """out = w + length * q, stopping at zero under L1. Sums: |out|, out^2, predicted change."""
    for task in claim(queue):
        low, high = span_of(task, SPAN, rows.shape[1])
        for start in range(low, high, SHORT_SUM):
            l1 = l2 = change = splat(rows, 0)
            for i in range(start, start + SHORT_SUM if start + SHORT_SUM < high else high, LANES):
                w = load(rows, (W, i))
                x = w + load(q, i) * length
                if rho1 > 0:
                    x = by_sign(w, vmax(x, 0.0), vmin(x, 0.0), x)
                store(out, i, x)
                l1, l2 = l1 + vabs(x), l2 + x * x
                change = change + (x - w) * pseudo_gradient(w, load(rows, (G, i)), rho1)
            sums[task, 0] += lane_sum(l1)
            sums[task, 1] += lane_sum(l2)
            sums[task, 2] += lane_sum(change)


@kernel
def _move(queue: Array, rows: Array, sums: Array, trial: Array, step: int) -> None:
    for task in claim(queue):
        for i in vectors_of(task, rows):
            store(rows, (step, i), load(trial, i) - load(rows, (W, i)))
            store(rows, (W, i), load(trial, i))
