"""The expected counts of listed label pairs under one shared matrix, from lattices abreast.

    count[p, c] = exps[p, c] * sum over tokens of alpha[t-1, p] * ahead[t, c]

With many labels most counts are far too small to move a weight. Call a factor large if it is above
LARGE, and the rest of alpha and ahead a' and h'. Few products are large in both, so those are
summed, and by Cauchy and Schwarz the others add at most |alpha| |h'| + |a'| |ahead|, where a norm
runs over the tokens. Only the pairs that this bound cannot rule out need listing.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.abreast import WIDE, abreast, sum_products, to_double
from wapyti.compiled.jit import Array, helper, inline
from wapyti.compiled.rows import starts_of
from wapyti.compiled.scalar import lowest_bit
from wapyti.compiled.simd import LANES, greater_mask, lane_of, load, store, where_positive

LARGE = 1 / 128
ROUNDING = 1.05  # allows for the bound's float32 sums


class PairList(NamedTuple):
    """Each entry is a previous label with LANES current ones, of which the last may repeat."""

    previous: Array  # int32 [entries]
    current: Array  # int32 [entries, LANES]


def list_pairs(wanted: Array) -> PairList:
    """From bool [labels, labels]."""
    counts = np.count_nonzero(wanted, axis=1)
    starts, columns = starts_of(counts), np.flatnonzero(wanted) % len(wanted)
    n_entries = -(-counts // LANES)
    previous = np.arange(len(wanted)).repeat(n_entries)
    nth = np.arange(len(previous)) - starts_of(n_entries)[previous]
    places = (starts[previous] + LANES * nth)[:, None] + np.arange(LANES)
    current = columns[np.minimum(places, starts[previous + 1, None] - 1)]
    order = np.argsort(current[:, 0], kind="stable")  # neighbours then read the same columns
    return PairList(previous[order].astype(np.int32), current[order].astype(np.int32))


@inline
def add_products(sums: Array, pairs: PairList, alpha: Array, ahead: Array) -> None:
    """sums[k * LANES + i] (float64) gains the products of entry k's pair i."""
    for k in range(len(pairs.previous)):
        products = sum_products(alpha, pairs.previous[k], ahead, pairs.current[k])
        store(sums, k * LANES, load(sums, k * LANES) + to_double(products))


class Factors(NamedTuple):
    """What is known of alpha, or of ahead."""

    large: float
    squares: Array  # float32 [2, labels, WIDE]: summed over all factors, and over the small ones
    labels: Array  # int32 [WIDE, labels]: scratch, each lane's large ones
    values: Array  # float32, the same
    counts: Array  # int64 [WIDE]


class PairBound(NamedTuple):
    """One thread's sums."""

    products: Array  # float32 [labels, labels]: of two large factors
    alpha: Factors
    ahead: Factors


def make_bound(n_labels: int, ahead_scale: float) -> PairBound:
    """`ahead_scale` is about the largest value of ahead."""

    def factors(scale: float) -> Factors:
        return Factors(
            large=LARGE * scale,
            squares=np.zeros((2, n_labels, WIDE), np.float32),
            labels=np.empty((WIDE, n_labels), np.int32),
            values=np.empty((WIDE, n_labels), np.float32),
            counts=np.empty(WIDE, np.int64),
        )

    return PairBound(np.zeros((n_labels, n_labels), np.float32), factors(1), factors(ahead_scale))


def may_exceed(bounds: list[PairBound], exps: Array, threshold: float) -> Array:
    """bool [labels, labels]: the pairs whose count is not surely within the threshold."""
    alpha = np.sqrt(np.sum([bound.alpha.squares for bound in bounds], axis=(0, 3)))
    ahead = np.sqrt(np.sum([bound.ahead.squares for bound in bounds], axis=(0, 3)))
    with np.errstate(all="ignore"):  # what overflows is not ruled out
        most = np.outer(alpha[0], ahead[1])
        most += np.outer(alpha[1], ahead[0])
        for bound in bounds:
            most += bound.products
        most *= exps
        return ~(most <= threshold / ROUNDING)


@helper
def add_to_bound(bound: PairBound, alpha: Array, ahead: Array) -> None:
    before, after = bound.alpha, bound.ahead
    for t in range(len(alpha)):
        _sort_factors(before, alpha[t])
        _sort_factors(after, ahead[t])
        for lane in range(WIDE):
            labels, values = after.labels[lane], after.values[lane]
            for i in range(before.counts[lane]):
                row, x = bound.products[before.labels[lane, i]], before.values[lane, i]
                for j in range(after.counts[lane]):
                    row[labels[j]] += x * values[j]


@helper
def _sort_factors(out: Factors, row: Array) -> None:
    squares = abreast(out.squares)
    for lane in range(WIDE):
        out.counts[lane] = 0
    for c in range(len(row)):
        x = row[c]
        small = where_positive(x - out.large, 0.0, x)
        squares[0, c], squares[1, c] = squares[0, c] + x * x, squares[1, c] + small * small
        bits = greater_mask(x, out.large)
        while bits:
            lane, bits = lowest_bit(bits), bits & bits - 1
            n = out.counts[lane]
            out.labels[lane, n], out.values[lane, n], out.counts[lane] = c, lane_of(x, lane), n + 1
