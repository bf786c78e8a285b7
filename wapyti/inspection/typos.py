"""Rare labels that look like slips of the keyboard."""

from collections import Counter, defaultdict

import numpy as np

from wapyti.evaluation.schemes import Scheme

RARE, RAREST = 10, 3  # a rare label has at most so many tokens, in a large corpus and a small one
COMMONER = 5  # times as many tokens has the label that was meant
MANY_RARE = 10  # from which near misses are usual, as among morphological tags
FAR_COMMONER = 200  # times; a label that is used so often will be mistyped at some point
LONGEST = 200  # bytes; the work grows with the square of a label's length


def rare_limit(counts: list[int]) -> float:
    return min(max(sum(counts) / 10_000, RAREST), RARE)


def find_typos(labels: list[bytes], counts: list[int], scheme: Scheme) -> dict[int, int | None]:
    """By number: the label that was probably meant, or None for a stray that is like no other."""
    limit, alike = rare_limit(counts), defaultdict(list)
    for y, label in enumerate(labels):
        for key in _keys(label) if counts[y] >= COMMONER else ():
            alike[key].append(y)
    rare = [y for y, count in enumerate(counts) if count <= limit]
    marks = Counter(mark for label in labels for mark in _marks(label))
    strays, typos = set(scheme.strays), {}
    by_type = np.bincount(scheme.type_of + 1, counts)
    for y in rare:
        label = labels[y]
        near = {z for key in _keys(label) for z in alike[key] if counts[z] >= COMMONER * counts[y]}
        if label == b"0" and b"O" in labels:
            near.add(labels.index(b"O"))
        respelt = {z for z in near if is_respelt(labels[z], label)}
        if scheme.name != "plain" and label not in strays:
            # A rare I-x is no typo for B-x, nor for I-y if B-x is common.
            if by_type[scheme.type_of[y] + 1] > limit:
                near = respelt
        elif scheme.name == "plain" and len(rare) >= MANY_RARE:
            if counts[y] > 1 or all(marks[mark] > 1 for mark in _marks(label)):
                near = respelt
        if near or (label in strays and max(counts) >= COMMONER * counts[y]):
            typos[y] = max(sorted(respelt or near), key=counts.__getitem__, default=None)
    return typos


def is_crowded(labels: list[bytes], counts: list[int]) -> bool:
    """Whether common labels are other ones plus a letter, as NNS and VBD are."""
    common = {label for label, count in zip(labels, counts, strict=True) if count >= COMMONER}
    return sum(len(label) > 2 and label[:-1] in common for label in common) > 1


def is_respelt(label: bytes, other: bytes) -> bool:
    return _bare(label) == _bare(other)


def similar(label: bytes, labels: list[bytes]) -> list[int]:
    keys = _keys(label)
    return [z for z, other in enumerate(labels) if other != label and keys & _keys(other)]


def _bare(label: bytes) -> bytes:
    return label.lower().replace(b"_", b"-")


def _keys(label: bytes) -> set[bytes]:
    """Labels that are a letter apart, or two swapped letters, have a key in common."""
    text = _bare(label)
    shorter = (text[:k] + text[k + 1 :] for k in range(len(text) * (len(text) <= LONGEST)))
    return {text, *(key for key in shorter if len(key) > 1)}


def _marks(label: bytes) -> set[tuple[bytes, int]]:
    """A tag of a large set is made of parts that others have too: its length, and each byte."""
    return {(label[:1], -len(label)), *((label[k : k + 1], k) for k in range(len(label)))}
