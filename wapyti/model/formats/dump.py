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
    indices: Array  # of the weights that are not zero, then the number of features
    values: Array


def write_dump(model: Parameters, file: BinaryIO, decimals: int = 5, zeros: bool = False) -> None:
    names, labels, blocks = model.observations, model.labels, model.block_starts()
    indices, values = model.in_file_order()
    listing = _Listing(
        names, labels, kinds_of(names), blocks, np.append(indices, blocks[-1]), values
    )
    longest = longest_of(names.starts, names.ends) + 2 * longest_of(labels.starts, labels.ends)
    line = longest + fixed_width(values, decimals) + 8 + SLACK
    out = np.empty(BUFFER_BYTES + line, np.uint8)
    position = np.array([0 if zeros else listing.indices[0], 0, 0])
    while position[0] < blocks[-1]:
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
