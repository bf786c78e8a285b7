"""Weights as text: observation, previous label or #, label, weight."""

from typing import BinaryIO, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import longest_of
from wapyti.features.encoder import kinds_of
from wapyti.features.numbers import fixed_width, put_fixed
from wapyti.features.strings import SLACK, Strings, put_byte, put_string
from wapyti.model.parameters import Parameters

TAB, NEWLINE, HASH = b"\t\n#"
BUFFER_BYTES = 1 << 22


class _Listing(NamedTuple):
    observations: Strings
    labels: Strings
    kinds: Array
    blocks: Array  # the index of each observation's first weight
    indices: Array  # of the weights that are not zero, then the last of `blocks`
    values: Array


def write_dump(model: Parameters, file: BinaryIO, decimals: int = 5, zeros: bool = False) -> None:
    names, labels, blocks = model.observations, model.labels, model.block_starts()
    longest = longest_of(names.starts, names.ends) + 2 * longest_of(labels.starts, labels.ends)
    kinds, first, out = kinds_of(names), 0, np.empty(0, np.uint8)
    for end, indices, values in model.in_file_order():
        indices = np.append(indices, blocks[end])
        listing = _Listing(names, labels, kinds, blocks[: end + 1], indices, values)
        room = BUFFER_BYTES + longest + fixed_width(values, decimals) + 8 + SLACK
        out = out if len(out) >= room else np.empty(room, np.uint8)
        position, first = np.array([blocks[first] if zeros else indices[0], first, 0]), end
        while position[0] < blocks[end]:
            file.write(out[: _format(listing, decimals, zeros, position, out)].data)


@kernel
def _format(listing: _Listing, decimals: int, zeros: bool, position: Array, out: Array) -> int:
    """Write lines from `position` (index, observation, next weight) on, and move it."""
    index, owner, k = position[0], position[1], position[2]
    blocks, n_labels = listing.blocks, len(listing.labels.starts)
    at = 0
    while index < blocks[len(blocks) - 1] and at < BUFFER_BYTES:
        while blocks[owner + 1] <= index:
            owner += 1
        row = (index - blocks[owner]) // n_labels
        previous = row - (listing.kinds[owner] & 1)
        at = put_byte(out, put_string(out, at, listing.observations, owner), TAB)
        if previous < 0:
            at = put_byte(out, at, HASH)
        else:
            at = put_string(out, at, listing.labels, previous)
        label = index - blocks[owner] - row * n_labels
        at = put_byte(out, put_string(out, put_byte(out, at, TAB), listing.labels, label), TAB)
        stored = listing.indices[k] == index
        at = put_fixed(out, at, listing.values[k] if stored else 0.0, decimals)
        at = put_byte(out, at, NEWLINE)
        k += stored
        index = index + 1 if zeros else listing.indices[k]
        if index >= blocks[owner + 1]:
            at = put_byte(out, at, NEWLINE)
    position[0], position[1], position[2] = index, owner, k
    return at
