"""Wapiti's regular expressions, on bytes: single atoms with ? or *, and the two anchors."""

import re
import string
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, helper
from wapyti.errors import PatternError, show
from wapyti.limits import EXPRESSION_ATOMS, EXPRESSION_STEPS

ONCE, OPTIONAL, REPEATED = range(3)
NO_MATCH, TOO_COSTLY = -1, -2
_CLASSES = {
    b"a": string.ascii_letters,
    b"d": string.digits,
    b"l": string.ascii_lowercase,
    b"p": string.punctuation,
    b"s": string.whitespace,
    b"u": string.ascii_uppercase,
    b"w": string.ascii_letters + string.digits,
}


class Expression(NamedTuple):
    atoms: list[tuple[bytes, int]]  # each atom's text, and how often it matches
    at_start: bool
    at_end: bool


class Matcher(NamedTuple):
    """Several expressions, with their atoms end to end."""

    accepts: Array  # bool [atoms, 256]
    repeats: Array  # int64 [atoms]
    expressions: Array  # int64 [n, 5]: first atom, atoms, at_start, at_end, longest match or -1


def parse_expression(source: bytes) -> Expression:
    at_start = source.startswith(b"^")
    parts = re.findall(rb"(?s)(\\.|.)([?*]?)", source[at_start:])
    if any(atom in b"?*" for atom, _ in parts):
        raise PatternError(
            f"nothing to repeat before a * or ? in {show(source)}; escape it with \\"
        )
    if len(parts) > EXPRESSION_ATOMS:
        raise PatternError(f"the expression is longer than the limit of {EXPRESSION_ATOMS:,} items")
    at_end = parts[-1:] == [(b"$", b"")]
    repeats = {b"": ONCE, b"?": OPTIONAL, b"*": REPEATED}
    return Expression([(a, repeats[r]) for a, r in parts[: len(parts) - at_end]], at_start, at_end)


def make_matcher(sources: Sequence[bytes]) -> Matcher:
    atoms: list[tuple[bytes, int]] = []
    expressions = np.empty((len(sources), 5), np.int64)
    for row, parsed in zip(expressions, map(parse_expression, sources), strict=True):
        longest = -1 if any(r == REPEATED for _, r in parsed.atoms) else len(parsed.atoms)
        row[:] = len(atoms), len(parsed.atoms), parsed.at_start, parsed.at_end, longest
        atoms += parsed.atoms
    accepts = np.array([_accepted(atom) for atom, _ in atoms], bool).reshape(-1, 256)
    return Matcher(accepts, np.array([r for _, r in atoms], np.int64), expressions)


@lru_cache
def _accepted(atom: bytes) -> Array:
    accepts = np.full(256, atom == b".")
    if members := _CLASSES.get(atom[1:].lower()):
        accepts[list(members.encode())] = True
        return accepts ^ atom[1:].isupper()
    accepts[atom[-1]] = True
    return accepts


# Backtracking without recursion: stack[i] holds the position at which atom i was tried, and the
# length counted by then (for x*) or whether it took a byte (for x?). ? is greedy and * is not.
# The length is Wapiti's own counter, which a failed try can leave too high. Models depend on that.
@helper
def search(
    matcher: Matcher, which: int, text: Array, start: int, end: int, stack: Array
) -> tuple[int, int]:
    """Where the leftmost match in text[start:end] begins (or NO_MATCH, TOO_COSTLY); its length."""
    expression = matcher.expressions[which]
    first, n, longest = expression[0], expression[1], expression[4]
    last_start = start if expression[2] else end
    if expression[3] and 0 <= longest < end - start:
        start = end - longest
    steps = 0
    for begin in range(start, last_start + 1):
        i, at, length, forward = 0, begin, 0, True
        while i >= 0:
            steps += 1
            if steps > EXPRESSION_STEPS:
                return TOO_COSTLY, 0
            if i == n:
                if at == end or not expression[3]:
                    return begin, length
                i, forward = i - 1, False
                continue
            if forward:
                stack[i, 0] = at
            at, repeat = stack[i, 0], matcher.repeats[first + i]
            fits = at < end and matcher.accepts[first + i, text[at]]
            if repeat == REPEATED:
                if not forward:
                    at, length, forward = at + 1, stack[i, 1] + 1, fits
                stack[i, 0], stack[i, 1] = at, length
            elif not forward:
                if repeat == OPTIONAL and stack[i, 1]:
                    stack[i, 1], length, forward = 0, length - 1, True
            elif repeat == OPTIONAL:
                stack[i, 1], at, length = fits, at + fits, length + fits
            else:
                at, length, forward = at + 1, length + 1, fits
            i += 1 if forward else -1
    return NO_MATCH, 0
