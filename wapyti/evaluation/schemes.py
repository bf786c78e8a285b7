"""How labels mark entities: BIO, BILOU, GROBID's scheme, and plain labels."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wapyti.errors import OptionError, show

SCHEMES = ("auto", "bio", "bilou", "grobid", "plain")
CONSTRAINTS = ("bio", "bilou")

Flags = NDArray[np.bool_]


class Scheme(NamedTuple):
    """What each of Y labels says about entities."""

    types: list[bytes]  # names of the entity types
    type_of: NDArray[np.int32]  # [Y] index into types, -1 for outside
    joined: Flags  # [Y, Y] whether [previous, current] belong to one entity


class Role(IntEnum):
    """A token's place in its entity."""

    OUTSIDE = 0
    BEGIN = 1
    INSIDE = 2
    LAST = 3
    UNIT = 4


_PREFIXES = {
    b"B": Role.BEGIN,
    b"I": Role.INSIDE,
    b"M": Role.INSIDE,  # BMES, usual in word segmentation
    b"L": Role.LAST,
    b"E": Role.LAST,
    b"U": Role.UNIT,
    b"S": Role.UNIT,
}
_GROBID = re.compile(rb"(I-)?(<.*>)")


def read_scheme(labels: Sequence[bytes], name: str = "auto") -> Scheme:
    """Read a label set under one of SCHEMES; "auto" tells which from the labels.

    As in conlleval, a continuing label with nothing to continue opens an entity, so IOB1 reads
    as BIO. Among prefixed labels, one without a prefix is outside. So is GROBID's `<other>`,
    which marks what lies between fields. A run of one plain label, other than O, is an entity.
    """
    if name not in SCHEMES:
        raise OptionError(f"unknown scheme {name!r}: choose from {', '.join(SCHEMES)}")
    if name == "auto":
        name = detect_scheme(labels)
    else:
        _check_fit(labels, name)
    return _parse(labels, name)[0]


def detect_scheme(labels: Sequence[bytes]) -> str:
    """The name of the scheme that a label set is written in."""
    inside = [label for label in labels if label != b"O"]
    if inside and all(_GROBID.fullmatch(label) for label in inside):
        return "grobid"
    # A stray OTHER does not undo BIO, nor does one tag such as S or L-x make a tag set BIO.
    typed = sum(label[:1] in _PREFIXES and label[1:2] == b"-" for label in inside)
    if 2 * typed < len(inside) and not all(label in _PREFIXES for label in inside):
        return "plain"
    closes = any(_split(label, "bilou")[0] in (Role.LAST, Role.UNIT) for label in inside)
    return "bilou" if closes else "bio"


def spans(
    scheme: Scheme, label_ids: NDArray[np.integer], bounds: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int32]]:
    """The entities in label_ids[T], whose sequences are cut at bounds[S + 1].

    Returns their begins, exclusive ends (both index label_ids) and types, in order.
    """
    types = scheme.type_of[label_ids]
    continues = np.zeros(len(label_ids) + 1, np.bool_)
    continues[1:-1] = scheme.joined[label_ids[:-1], label_ids[1:]]
    continues[bounds] = False
    inside = types >= 0
    begins = np.flatnonzero(inside & ~continues[:-1])
    ends = np.flatnonzero(inside & ~continues[1:]) + 1
    return begins, ends, types[begins]


def legal_moves(labels: Sequence[bytes], name: str) -> tuple[Flags, Flags, Flags]:
    """may_start[Y], may_follow[previous Y, current Y] and may_end[Y] under "bio" or "bilou".

    A label set that is accepted has a legal path of every length.
    """
    if name not in CONSTRAINTS:
        raise OptionError(f"unknown constraint {name!r}: choose from {', '.join(CONSTRAINTS)}")
    _check_fit(labels, name)
    scheme, roles = _parse(labels, name)
    may_start = ~np.isin(roles, (Role.INSIDE, Role.LAST))
    may_end = ~np.isin(roles, (Role.BEGIN, Role.INSIDE)) | (name == "bio")
    for number in range(len(scheme.types)):
        own = np.flatnonzero(scheme.type_of == number)
        # The constraint would silently wipe out this type, as it would on IOB1 or BIO data.
        for flags, need in (may_start, "opens"), (may_end, "closes"):
            if not flags[own].any():
                raise OptionError(
                    f"the labels do not fit the {name} scheme: "
                    f"no label {need} the entities of {show(labels[own[0]])}"
                )
    if not (may_start & may_end).any():
        raise OptionError(f"the labels do not fit the {name} scheme: none may stand alone")
    return may_start, scheme.joined | np.outer(may_end, may_start), may_end


def _check_fit(labels: Sequence[bytes], name: str) -> None:
    """Refuse a scheme that would misread the labels."""
    found = detect_scheme(labels)
    if name in (found, "plain") or (name, found) == ("bilou", "bio"):
        return
    if name == "grobid":
        odd = [label for label in labels if not _GROBID.fullmatch(label)]
    elif found == "bilou":
        odd = [label for label in labels if _split(label, found)[0] in (Role.LAST, Role.UNIT)]
    else:
        odd = [label for label in labels if _split(label, name)[0] == Role.OUTSIDE]
    odd = [label for label in odd if label != b"O"]
    if odd:
        raise OptionError(
            f"the label {show(odd[0])} does not fit the {name} scheme: these are {found} labels"
        )


def _parse(labels: Sequence[bytes], name: str) -> tuple[Scheme, NDArray[np.int8]]:
    """The scheme, and each label's Role."""
    parts = [_split(label, name) for label in labels]
    numbers: dict[bytes, int] = {}
    type_of = np.array(
        [-1 if r == Role.OUTSIDE else numbers.setdefault(t, len(numbers)) for r, t in parts],
        np.int32,
    )
    roles = np.array([role for role, _ in parts], np.int8)
    joined = type_of[:, None] == type_of
    joined &= np.isin(roles, (Role.BEGIN, Role.INSIDE))[:, None]
    joined &= np.isin(roles, (Role.INSIDE, Role.LAST))
    return Scheme(list(numbers), type_of, joined), roles


def _split(label: bytes, name: str) -> tuple[Role, bytes]:
    """A label's role and entity type."""
    if name == "plain":
        return (Role.OUTSIDE if label == b"O" else Role.INSIDE), label
    if name == "grobid":
        match = _GROBID.fullmatch(label)
        if match is None or match[2] == b"<other>":
            return Role.OUTSIDE, b""
        return (Role.BEGIN if match[1] else Role.INSIDE), match[2]
    prefix, _, kind = label.partition(b"-")
    return _PREFIXES.get(prefix, Role.OUTSIDE), kind
