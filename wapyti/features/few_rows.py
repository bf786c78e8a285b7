"""Patterns applied to a sentence or so in one kernel call, since calls are then most of the cost.

So few rows repeat little. No tokens or readings are merged, and every place is spelt.
"""

from typing import NamedTuple

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.features.expand import PATTERN_BITS, Program, Tokens, spell
from wapyti.features.strings import Strings, put
from wapyti.features.vocabulary import HashTable, intern_all

FEW_ROWS, FEW_BYTES = 100, 1 << 15


class Fields(NamedTuple):
    """As in a Batch."""

    text: Array
    edges: Array
    first_fields: Array
    columns: Array  # those that the patterns read
    special: Strings  # the tokens that come before them


class Room(NamedTuple):
    numbers: Array  # int32 [patterns, rows]
    places: Array  # int64 [patterns * rows]
    found: Array  # int32, the same: each place's observation
    stack: Array  # this and the rest are `spell`'s
    longest: int
    spelt: Strings


@kernel
def identify_all(
    program: Program, fields: Fields, tokens: Tokens, known: HashTable, room: Room
) -> bool:
    """Fill `tokens`, and the room's numbers and observations. False if a match is too costly."""
    _copy_tokens(fields, tokens)
    n_patterns, done = len(room.numbers), 0
    for s in range(len(tokens.bounds) - 1):
        for t in range(tokens.bounds[s], tokens.bounds[s + 1]):
            tokens.sequences[t] = s
            for k in range(n_patterns):
                room.numbers[k, t] = t * n_patterns + k
                room.places[t * n_patterns + k] = t << PATTERN_BITS | k
    while done < len(room.places):
        count = spell(program, tokens, room.places[done:], room.stack, room.longest, room.spelt)
        if count < 0:
            return False
        intern_all(known, room.spelt, False, room.found[done : done + count], 0)
        done += count
    return True


@inline
def _copy_tokens(fields: Fields, tokens: Tokens) -> None:
    text, edges, special = tokens.text, tokens.edges, fields.special
    n, edges[0] = len(special.starts), 0
    for i in range(n):
        edges[i + 1] = put(text, edges[i], special.text, special.starts[i], special.ends[i])
    for t in range(len(tokens.cells)):
        for c in range(len(fields.columns)):
            at = 2 * (fields.first_fields[t] + fields.columns[c])
            edges[n + 1] = put(text, edges[n], fields.text, fields.edges[at], fields.edges[at + 1])
            tokens.cells[t, c] = n
            n += 1
