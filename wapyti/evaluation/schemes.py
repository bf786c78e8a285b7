"""How labels mark entities: BIO, BILOU, GROBID's scheme, and plain labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wapyti.choices import CONSTRAINTS, SCHEMES
from wapyti.errors import OptionError, show

Flags = np.ndarray
Ids = np.ndarray
BETWEEN_FIELDS = b"<other>"  # GROBID's


class Scheme(NamedTuple):
    """What each of Y labels says about entities."""

    name: str  # bio, bilou, grobid or plain
    types: list[bytes]  # names of the entity types
    type_of: np.ndarray  # [Y] index into types, -1 for outside
    leads: Flags  # [Y] whether its entity may go on after it
    follows: Flags  # [Y] whether it may continue an entity
    strays: list[bytes]  # outside, since they are no tags of the scheme

    def joined(self, previous: Ids, current: Ids) -> Flags:
        """Whether these neighbouring labels belong to one entity."""
        same = self.type_of[previous] == self.type_of[current]
        return same & self.leads[previous] & self.follows[current]

    def edges(self) -> tuple[Flags, Flags]:
        """[Y] each: whether a well-formed sequence may start with a label, and end with it."""
        if self.name == "plain":
            return np.ones_like(self.leads), np.ones_like(self.leads)
        return ~self.follows, ~self.leads | (self.name != "bilou")


def read_scheme(labels: Sequence[bytes], name: str = "auto", *, guess: bool = False) -> Scheme:
    """Read a label set under one of SCHEMES; "auto" tells which from the labels.

    As in conlleval, a continuing label with nothing to continue opens an entity, so IOB1 reads
    as BIO. Strays are outside. So is GROBID's `<other>`, which marks what lies between fields.
    A run of one plain label, other than O, is an entity. Labels that look like a scheme but fit
    none are refused, unless a `guess` will do.
    """
    return _read(labels, name, guess, BETWEEN_FIELDS)


def spans(
    scheme: Scheme, label_ids: Ids, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entities in label_ids[T], whose sequences are cut at bounds[S + 1].

    Returns their begins, exclusive ends (both index label_ids) and types, in order.
    """
    types = scheme.type_of[label_ids]
    continues = np.zeros(len(label_ids) + 1, np.bool_)
    continues[1:-1] = scheme.joined(label_ids[:-1], label_ids[1:])
    continues[bounds] = False
    inside = types >= 0
    begins = np.flatnonzero(inside & ~continues[:-1])
    ends = np.flatnonzero(inside & ~continues[1:]) + 1
    return begins, ends, types[begins]


def read_grammar(labels: Sequence[bytes], name: str = "auto") -> Scheme:
    """`read_scheme` for telling what is well-formed: `<other>` too follows its `I-<other>`."""
    return _read(labels, name, True, None if b"I-" + BETWEEN_FIELDS in labels else BETWEEN_FIELDS)


def legal_moves(labels: Sequence[bytes], name: str) -> tuple[Flags, Flags, Flags]:
    """may_start[Y], may_follow[previous Y, current Y] and may_end[Y] under one of CONSTRAINTS.

    A label set that is accepted has a legal path of every length.
    """
    if name not in CONSTRAINTS:
        raise OptionError(f"unknown constraint {name!r}: choose from {', '.join(CONSTRAINTS)}")
    scheme = read_grammar(labels, name)
    may_start, may_end = scheme.edges()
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
    every = np.arange(len(labels))
    return may_start, scheme.joined(every[:, None], every) | np.outer(may_end, may_start), may_end


def _read(labels: Sequence[bytes], name: str, guess: bool, ignored: bytes | None) -> Scheme:
    """Under GROBID's scheme, the type `ignored` is outside."""
    # Imported here, since plain labelling has no use for it.
    from wapyti.evaluation.spellings import OUTSIDE, Role, obey, recognise, refuse_misfit

    if name not in SCHEMES:
        raise OptionError(f"unknown scheme {name!r}: choose from {', '.join(SCHEMES)}")
    reading = recognise(labels) if name == "auto" else obey(labels, name)
    if not guess:
        refuse_misfit(reading)
    numbers: dict[bytes, int] = {}
    type_of, roles = np.full(len(labels), -1, np.int32), np.zeros(len(labels), np.int8)
    for y, tag in enumerate(map(reading.tags.get, labels)):
        if tag and (reading.name, tag.type) != ("grobid", ignored):
            roles[y], type_of[y] = tag.role, numbers.setdefault(tag.type, len(numbers))
    leads = (roles == Role.BEGIN) | (roles == Role.INSIDE)
    follows = (roles == Role.INSIDE) | (roles == Role.LAST)
    strays = [label for label in labels if label not in reading.tags and label not in OUTSIDE]
    return Scheme(reading.name, list(numbers), type_of, leads, follows, strays)
