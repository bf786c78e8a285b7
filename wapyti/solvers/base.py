"""What every solver yields, and the elastic net that most of them minimise.

A solver is a generator `solve(objective, start, options, team, state)`. It yields an Iterate after
each iteration, and may yield None in between so that it can be stopped. It raises Finished when it
can do no better.
"""

from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import inline
from wapyti.compiled.simd import vmax, vmin, where_positive
from wapyti.lattice.weights import Weights
from wapyti.objectives.base import Loss


class Iterate(NamedTuple):
    weights: Weights  # the solver never writes to them again
    objective: float  # at those weights, with the penalties
    loss: Loss
    logged: float | None  # the log's obj=


class Finished(Exception):
    """The message says why."""


def penalty(weights: Weights, rho1: float, rho2: float) -> float:
    sizes = np.abs(weights.values)
    l1, l2 = float(sizes.sum(dtype=float)), float(np.einsum("i,i", sizes, sizes, dtype=float))
    return rho1 * l1 + rho2 / 2 * l2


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
