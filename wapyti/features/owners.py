"""Which pattern made each observation. A model stores only strings, so their shape must tell."""

import re

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.features.patterns import Pattern
from wapyti.features.strings import Strings, to_strings
from wapyti.features.vocabulary import Vocabulary

ANY, TRUTH = b".*?", b"(?:true|false)"
Shape = tuple[bytes, ...]  # fixed text, then in turn what a marker may become and fixed text again


def shape_of(pattern: Pattern, prefix: bytes) -> Shape:
    """Patterns of one shape can make the same strings, and then share their weights."""
    parts = [prefix + pattern.head]
    for marker in pattern.markers:
        if marker.command == "v":
            parts[-1] += marker.after
        else:
            parts += [TRUTH if marker.command == "t" else ANY, marker.after]
    return tuple(parts)


def owners_of(observations: Strings, shapes: list[Shape]) -> Array:
    """For each observation, the index of the most particular shape that it fits, or -1."""
    text, starts, ends = observations
    heads = Vocabulary()
    head_of = heads.add(*to_strings([shape[0] for shape in shapes]))
    owners, left = np.full(observations.size, -1, np.int32), set(range(len(shapes)))
    found: dict[int, Array] = {}  # by length: the head that each observation starts with
    for k in sorted(left, key=lambda k: _looseness(shapes[k])):
        shape, n = shapes[k], len(shapes[k][0])
        left.remove(k)
        if n not in found:
            found[n] = heads.find(text, starts, np.minimum(starts + n, ends))
        fitting = np.flatnonzero(found[n] == head_of[k])
        fitting = fitting[owners[fitting] < 0]
        if len(shape) == 1:
            fitting = fitting[ends[fitting] - starts[fitting] == n]
        elif any(_overlap(shape[0], shapes[other]) for other in left):
            matches = map(_expression(shape).fullmatch, observations.take(fitting).tolist())
            fitting = fitting[np.fromiter(matches, bool, len(fitting))]
        owners[fitting] = k
    return owners


def _looseness(shape: Shape) -> tuple[bool, int, int]:
    return ANY in shape[1::2], -len(shape[0]), -sum(map(len, shape[::2])) - 4 * shape.count(TRUTH)


def _overlap(head: bytes, other: Shape) -> bool:
    return other[0].startswith(head) or (len(other) > 1 and head.startswith(other[0]))


def _expression(shape: Shape) -> re.Pattern[bytes]:
    """Each gap but the last ends as soon as it can and stays so: backtracking could take ages."""
    whole = b"".join(part if k % 2 else re.escape(part) for k, part in enumerate(shape))
    first, *rest = whole.split(ANY)  # escaped text never holds it
    fixed = (b"(?=(?P<g%d>.*?%s))(?P=g%d)" % (k, part, k) for k, part in enumerate(rest[:-1]))
    return re.compile(b"".join([first, *fixed, *(b".*" + part for part in rest[-1:])]), re.DOTALL)
