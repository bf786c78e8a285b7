"""Resilient propagation: each weight has a step size, which the signs of its gradient set.

After a change of sign `rprop-` steps on. So do `rprop` and `rprop+`, unless the objective rose:
then they undo the step.

Full steps keep correlated weights swinging about their optimum, and the error with them. So a move
is at most a share of the last one in that direction, plus a little of Newton's step.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.simd import (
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
from wapyti.compiled.tasks import claim
from wapyti.compiled.threads import Team
from wapyti.lattice.weights import Weights
from wapyti.objectives.base import Gradient, Objective
from wapyti.options import Options
from wapyti.solvers.base import Finished, Iterate, by_sign, penalised, pseudo_gradient
from wapyti.solvers.state import State, W, vectors_of

STEP, LAST_SIGN, LAST_W, LAST_G, STIR = 1, 2, 3, 4, 5  # rows; a newcomer's step is 0
N_ROWS = 6
FIRST_STEP = 0.1
CAUTION = 1 / 8  # a newcomer's share of the mean step; longer ones keep the model from settling
COAST, NEWTON = 0.9, 1 / 16  # the shares of the last move and of Newton's step


class _Rules(NamedTuple):
    rho1: float
    rho2: float
    stpmin: float
    stpmax: float
    stpinc: float
    stpdec: float
    cutoff: bool
    first: float  # a newcomer's step
    undo: bool  # whether a change of sign takes the last step back


def check_state(facts: dict, n_saved: int) -> bool:
    """Give a saved state's facts their types. Returns whether they fit so many rows."""
    facts.update(rose=bool(facts["rose"]), step=float(facts["step"]))
    return n_saved == N_ROWS


def solve(
    objective: Objective, start: Weights, options: Options, team: Team, state: State
) -> Iterator[Iterate]:
    rho1, rho2 = options.rho1, options.rho2
    facts = state.facts  # whether the objective `rose` in the last step, and a newcomer's `step`
    facts.update(rose=facts.get("rose", False), step=facts.get("step", FIRST_STEP))
    state.begin(start, N_ROWS, objective.scales, team)
    state.rows[STIR] += np.abs(state.rows[W])
    last = penalised(state.row(W), objective.evaluate(state.row(W)), rho1, rho2, team)
    state.continues(last.objective)
    settings = {name: getattr(options, name) for name in _Rules._fields if hasattr(options, name)}
    while True:
        # A coordinate that has rested at zero for two steps leaves, and forgets its step size.
        gradient = last.evaluation.gradient(state.row(STIR), rho1)
        state.move_to(gradient.keys, team)
        out = np.empty(state.rows.shape[1], np.float32)
        first = min(max(min(FIRST_STEP, facts["step"]), options.stpmin), options.stpmax)
        # Under cutoff, undoing is a way back to zero.
        undo = options.algo != "rprop-" and (facts["rose"] or options.cutoff)
        rules = _Rules(**settings, first=first, undo=undo)
        pulls, moved, steps, _ = state.sweep(team, _step, gradient, rules, state.scales, out)
        weights, before = Weights(state.keys, out[: len(state.keys)]), last.objective
        last = penalised(weights, objective.evaluate(weights), rho1, rho2, team)
        facts.update(rose=last.objective > before, step=CAUTION * steps / max(len(out), 1) or first)
        yield last._replace(logged=before)  # as in Wapiti, the log lags a step
        if pulls == 0 and moved == 0:
            raise Finished("the gradient is zero")


@kernel
def _step(
    queue: Array,
    rows: Array,
    sums: Array,
    gradient: Gradient,
    rules: _Rules,
    scales: Array,
    out: Array,
) -> None:
    """Move the weights, and copy them to `out`. Sums: the pull, the distance moved, the steps."""
    for task in claim(queue):
        pulls = moved = steps = splat(rows, 0)
        for i in vectors_of(task, rows):
            w, last_w = load(rows, (W, i)), load(rows, (LAST_W, i))
            g = load_padded(gradient.values, i) + w * rules.rho2
            pull = pseudo_gradient(w, g, rules.rho1)
            alive = splat(rows, 1)
            if rules.cutoff:
                pull = g + by_sign(w, alive, alive * -1, 0.0) * rules.rho1
                crossed = vmin(0.0 - w * last_w, 0.0 - g * load(rows, (LAST_G, i)))
                settled = where_positive(vabs(w), crossed, 1.0)
                alive = where_positive(vmin(settled, rules.rho1 - vabs(pull)), 0.0, alive)
            sign = by_sign(pull, alive, alive * -1, 0.0)
            agreement = sign * load(rows, (LAST_SIGN, i))
            step = where_positive(load(rows, (STEP, i)), load(rows, (STEP, i)), rules.first)
            grown = vmin(step * rules.stpinc, rules.stpmax)
            shrunk = vmax(step * rules.stpdec, rules.stpmin + 1e-30)
            step = by_sign(agreement, grown, shrunk, step)
            newton = vabs(pull) / (load_padded(gradient.curvature, i) + (rules.rho2 + 1e-30))
            reach = where_positive(agreement, vabs(w - last_w), 0.0) * COAST + newton * NEWTON
            least, most = splat(rows, rules.stpmin), step
            if len(scales):  # step sizes are those of weights times their scales
                least, most = least / vmax(load(scales, i), 1.0), most / load(scales, i)
            x = w - sign * vmin(vmax(reach, least), most)
            if rules.rho1 > 0 and not rules.cutoff:
                x = by_sign(w, vmax(x, 0.0), vmin(x, 0.0), x)
            if rules.undo:
                x = by_sign(agreement, x, last_w, x)
                sign = by_sign(agreement, sign, 0.0, sign)
            x = x * alive
            pulls, moved = pulls + vabs(pull) * alive, moved + vabs(x - w)
            steps = steps + step
            store(out, i, x)
            store(rows, (W, i), x)
            store(rows, (STEP, i), step)
            store(rows, (LAST_SIGN, i), sign)
            store(rows, (LAST_W, i), w)
            store(rows, (LAST_G, i), g)
            store(rows, (STIR, i), vabs(x) + vabs(w))
        sums[task, 0], sums[task, 1] = lane_sum(pulls), lane_sum(moved)
        sums[task, 2] = lane_sum(steps)
