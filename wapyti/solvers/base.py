"""What every solver yields, and the elastic net that most of them minimise.

A solver is a generator `solve(objective, start, options, team, state)`. It yields an Iterate after
each iteration, and may yield None in between so that it can be stopped. It raises Finished when it
can do no better.
"""

from typing import Any, NamedTuple

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.simd import (
    LANES,
    lane_sum,
    load_padded,
    splat,
    vabs,
    vmax,
    vmin,
    where_positive,
)
from wapyti.compiled.tasks import claim, span_of
from wapyti.compiled.threads import Team
from wapyti.lattice.weights import Weights
from wapyti.objectives.base import Evaluation
from wapyti.solvers.state import SPAN, total

SHORT_SUM = 256  # terms to a float32 sum that enters the objective


class Finished(Exception):
    """The message says why."""


class Sizes(NamedTuple):
    active: int
    l1: float
    l2: float  # the sum of squares


class Iterate(NamedTuple):
    weights: Weights  # the solver never writes to them again
    objective: float  # at those weights, with the penalties
    evaluation: Evaluation
    logged: float | None  # the log's obj=
    sizes: Sizes | None = None  # of the weights, if the solver has measured them


def measure(weights: Weights, team: Team) -> Sizes:
    active, l1, l2, _ = total(team, _measure, weights.values)
    return Sizes(int(active), l1, l2)


def penalised(weights: Weights, at: Evaluation, rho1: float, rho2: float, team: Team) -> Iterate:
    """The iterate at these weights, with no objective for the log."""
    sizes = measure(weights, team)
    penalty = rho1 * sizes.l1 + (rho2 and rho2 / 2 * sizes.l2)
    return Iterate(weights, at.loss + penalty, at, None, sizes)


@kernel
def _measure(queue: Array, values: Array, sums: Array) -> None:
    for task in claim(queue):
        low, high = span_of(task, SPAN, len(values))
        for start in range(low, high, SHORT_SUM):
            active = l1 = l2 = splat(values, 0)
            for i in range(start, start + SHORT_SUM if start + SHORT_SUM < high else high, LANES):
                size = vabs(load_padded(values, i))
                active, l1, l2 = (
                    active + where_positive(size, 1.0, 0.0),
                    l1 + size,
                    l2 + size * size,
                )
            sums[task, 0] += lane_sum(active)
            sums[task, 1] += lane_sum(l1)
            sums[task, 2] += lane_sum(l2)


@inline
def shrink(x: Any, amount: Any) -> Any:
    """The vector x moved towards 0 by `amount`, and no further."""
    return x - vmin(vmax(x, 0.0 - amount), amount)


@inline
def by_sign(x: Any, positive: Any, negative: Any, zero: Any) -> Any:
    return where_positive(x, positive, where_positive(0.0 - x, negative, zero))


@inline
def pseudo_gradient(w: Any, g: Any, rho1: float) -> Any:
    """The smallest subgradient of a loss with gradient g, plus rho1 |w|."""
    return by_sign(w, g + rho1, g - rho1, shrink(g, rho1))
