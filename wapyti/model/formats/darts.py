"""Darts, the double-array trie in which a binary CRF++ model keeps its observations.

Each unit is (base, check). A node with base b has its child for byte c at unit b + c + 1, and a
key's end at unit b; the check of both is b. An end's base is -1 less the key's value. The root is
unit 0, and the check of a free unit is 0.
"""

from collections.abc import Iterator

import numpy as np

from wapyti.capacity import require
from wapyti.compiled.jit import Array
from wapyti.compiled.rows import starts_of
from wapyti.features.strings import SLACK, Strings


def read_keys(data: memoryview) -> tuple[Strings, Array]:
    """All keys, and their values. Raises ValueError with the cause."""
    base, check = np.frombuffer(data, "<i4").reshape(-1, 2).T.copy()
    used, n = np.flatnonzero(check), len(base)
    codes = np.zeros(n, np.int64)
    codes[used] = used - check[used]
    inner = np.append(0, np.flatnonzero(codes))
    if not n or not 0 <= codes.min() <= codes.max() <= 256 or check.min() < 0:
        raise ValueError("the trie of its observations has a stray node")
    if not 0 < base[inner].min() <= base[inner].max() < n:
        raise ValueError("the trie of its observations points outside itself")
    owners = np.full(n, -1, np.int32)
    owners[base[inner]] = inner
    parents = owners[check]
    if (parents[used] < 0).any():
        raise ValueError("the trie of its observations has a node without a parent")
    ends = used[codes[used] == 0]

    lengths = np.zeros(len(ends), np.int64)
    for depth, (keys, _) in enumerate(_climb(parents, parents[ends]), 1):
        lengths[keys] = depth
    edges, letters = starts_of(lengths), (codes - 1).astype(np.uint8)
    require(edges[-1], "the model", "is it damaged?")
    text = np.zeros(edges[-1] + SLACK, np.uint8)
    for depth, (keys, nodes) in enumerate(_climb(parents, parents[ends]), 1):
        text[edges[1:][keys] - depth] = letters[nodes]
    return Strings(text, edges[:-1], edges[1:]), -1 - base[ends].astype(np.int64)


def _climb(parents: Array, nodes: Array) -> Iterator[tuple[Array, Array]]:
    """All keys at once, a byte at a time from their ends: those still going, and their nodes."""
    keys, passed, steps = np.arange(len(nodes)), nodes, 0
    while True:
        if not (going := nodes > 0).all():
            keys, nodes, passed = keys[going], nodes[going], passed[going]
        if not len(keys):
            return
        yield keys, nodes
        nodes, steps = parents[nodes], steps + 1
        if (nodes == passed).any():
            raise ValueError("the trie of its observations has a loop")
        if steps.bit_count() == 1:  # Brent's method: any loop soon comes back to such a mark
            passed = nodes
