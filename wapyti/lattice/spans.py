"""The probability that a labelling holds exactly a given span.

A span of some type is a maximal run of that type's labels in which each is joined to the one
before: the earlier `leads` and the later `follows`. Several labellings can spell it. Given the
input, labels form a Markov chain with

    p(c at t | p at t - 1) = p(p, c) / p(p at t - 1)

so the mass of those that do is carried forward. It starts as the first token's marginals, less what
is joined to the token before, and ends less what is joined to the token after. So only pairs
within the type are ever needed.
"""

import math
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.lattice.batch import rows_of
from wapyti.lattice.forward_backward import Posterior
from wapyti.lattice.transitions import Transitions, fetch


class Types(NamedTuple):
    labels: Array  # type by type
    starts: Array  # type k has labels[starts[k]:starts[k + 1]]
    leads: Array  # bool [labels]
    follows: Array


def make_types(type_of: Array, leads: Array, follows: Array) -> Types:
    labels = np.argsort(type_of, kind="stable")
    starts = np.searchsorted(type_of[labels], np.arange(len(labels) + 1))
    return Types(labels, starts, leads, follows)


@kernel
def span_probabilities(
    bounds: Array,
    transitions: Transitions,
    posterior: Posterior,
    in_logs: Array,
    spans: Array,
    types: Types,
    mass: Array,
    out: Array,
) -> None:
    """`spans` is [n, 3]: first row, end row and type, in order. `mass` is scratch [2, labels]."""
    marginals, alpha, ahead = posterior
    s = 0
    for i in range(len(spans)):
        begin, end, kind = spans[i, 0], spans[i, 1], spans[i, 2]
        while bounds[s + 1] - bounds[0] <= begin:
            s += 1
        a, b = rows_of(bounds, s)
        labels = types.labels[types.starts[kind] : types.starts[kind + 1]]
        for t in range(begin, end + (end < b)):
            old, new = mass[t & 1], mass[1 - (t & 1)]
            slot = fetch(transitions, bounds[0] + t) if t > a and len(transitions.held) else -1
            total = 0.0
            for c in labels:
                joined = 0.0  # the mass that reaches c from within an entity
                before = labels if t > a and types.follows[c] else labels[:0]
                for p in before:
                    if not types.leads[p] or marginals[t - 1, p] == 0:
                        continue
                    if slot < 0:
                        pair = marginals[t - 1, p] * marginals[t, c]
                    elif in_logs[s]:
                        pair = math.exp(
                            alpha[t - 1, p] + transitions.logs[slot, p, c] + ahead[t, c]
                        )
                    else:
                        pair = alpha[t - 1, p] * transitions.exps[slot, p, c] * ahead[t, c]
                    joined += pair * (old[p] / marginals[t - 1, p]) if t > begin else pair
                new[c] = joined if t > begin else max(marginals[t, c] - joined, 0.0)
                total += new[c]
            out[i] = total if t < end else max(out[i] - total, 0.0)
