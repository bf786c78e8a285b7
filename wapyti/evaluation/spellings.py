"""Telling from a label set which scheme it is in, and how that is spelt.

A tag is a letter for a token's place in its entity, and the entity's type: `B-PER`, `B_PER`,
`PER-B`, `PER_B` or a bare `B`, with the letter in either case. GROBID's are `I-<date>` to begin and
`<date>` to go on. Any other label but `O` is a stray. A set is plain unless its tags outweigh
their strays, so that a part of speech such as `S-NOM` does not make it a scheme.
"""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from wapyti.errors import DataError, OptionError, show


class Role(IntEnum):
    """A token's place in its entity."""

    OUTSIDE = 0
    BEGIN = 1
    INSIDE = 2
    LAST = 3
    UNIT = 4


class Tag(NamedTuple):
    role: Role
    type: bytes


Tags = dict[bytes, Tag]  # by label


class Reading(NamedTuple):
    name: str  # bio, bilou, grobid or plain
    tags: Tags  # the labels that are left out lie outside every entity
    misfit: str = ""  # why scores under this reading might be wrong


OUTSIDE = b"O", b"o"
FEW_STRAYS = 10  # more make a tag set of their own
_ROLES = {
    **{b"B": Role.BEGIN, b"I": Role.INSIDE, b"M": Role.INSIDE},
    **{b"L": Role.LAST, b"E": Role.LAST, b"U": Role.UNIT, b"S": Role.UNIT, b"W": Role.UNIT},
}
_CLOSING = Role.LAST, Role.UNIT
_SPELLINGS = (b"-", False), (b"_", False), (b"-", True), (b"_", True)  # sign; is the letter last?
# Tokenisers' fillers, which say nothing about the other labels.
_FILLER = rb"(?i)[\[<]?/?(cls|sep|pad|unk|mask|bos|eos)[\]>]?|</?s>|x|-100|-docstart-|[_?]"
_OPENS, _GOES_ON = rb"(?:begin|start|b)", rb"(?:inside|cont|i)"


def recognise(labels: Sequence[bytes]) -> Reading:
    """The likeliest reading. Where it has a misfit, it is still the best guess."""
    grobid, (typed, spelling) = _grobid_tags(labels), _typed_tags(labels)
    fields = [label for label in grobid if not label.startswith(b"I-")]
    opened = any(tag.role == Role.BEGIN for tag in grobid.values())
    lettered = any(tag.role != Role.INSIDE for tag in typed.values())
    if grobid and not lettered and (fields or len(grobid) == len(typed)):
        others = _others(labels, grobid)
        if len(others) <= (max(FEW_STRAYS, len(grobid)) if opened else 0):
            return Reading("grobid", grobid)
    if _convince(typed, labels, spelling):
        return _lettered(typed | _respelt(labels, typed), _odd_tag(labels, typed, spelling))
    if _convince_bare(bare := _bare_tags(labels), labels):
        odd = [label for label in _others(labels, bare) if re.fullmatch(rb"(?i)[bimes]\d", label)]
        return _lettered(
            bare, f"the label {show(odd[0])} is no tag of a known scheme" if odd else ""
        )
    return _plain(labels)._replace(misfit=_unknown_spelling(labels))


def obey(labels: Sequence[bytes], name: str) -> Reading:
    """The labels under a named scheme. Refuses only a scheme that they are surely not in."""
    if name == "plain":
        return _plain(labels)
    found = recognise(labels)
    if name == "grobid":
        tags = _grobid_tags(labels)
        odd = [label for label in found.tags if found.name != "plain" and label not in tags]
    else:
        tags = _typed_tags(labels)[0]
        tags = tags | _respelt(labels, tags)
        tags = found.tags if found.name in ("bio", "bilou") else tags or _bare_tags(labels)
        odd = [label for label in found.tags if found.name == "grobid" and label not in tags]
        if name == "bio":
            closing = {label: tag for label, tag in tags.items() if tag.role in _CLOSING}
            tags = {label: tag for label, tag in tags.items() if label not in closing}
            types = {tag.type for tag in tags.values()}
            odd += [label for label, tag in closing.items() if tag.type in types]
    for label in odd if tags else _others(labels, tags):
        raise OptionError(
            f"the label {show(label)} does not fit the {name} scheme: these are {found.name} labels"
        )
    return Reading(name, tags)


def refuse_misfit(reading: Reading) -> None:
    if reading.misfit:
        raise DataError(
            f"{reading.misfit}; write tags as B-X, B_X, X-B or X_B, or name the scheme: "
            "under --scheme bio, bilou or grobid other labels are outside, and plain has no tags"
        )


def _has_outside(labels: Sequence[bytes]) -> bool:
    return any(label in OUTSIDE for label in labels)


def _is_filler(label: bytes) -> bool:
    return bool(re.fullmatch(_FILLER, label))


def _others(labels: Sequence[bytes], tags: Tags) -> list[bytes]:
    """The labels that speak against reading the rest as these tags."""
    return [x for x in labels if x not in tags and x not in OUTSIDE and not _is_filler(x)]


def _plain(labels: Sequence[bytes]) -> Reading:
    return Reading("plain", {label: Tag(Role.INSIDE, label) for label in labels if label != b"O"})


def _lettered(tags: Tags, misfit: str) -> Reading:
    closes = any(tag.role in _CLOSING for tag in tags.values())
    return Reading("bilou" if closes else "bio", tags, misfit)


def _grobid_tags(labels: Sequence[bytes]) -> Tags:
    tags, known = {}, set(labels)
    for label in labels:
        field = label.removeprefix(b"I-")
        if field[:1] + field[-1:] == b"<>" and (b"I-" + field in known or not _is_filler(field)):
            tags[label] = Tag(Role.INSIDE if field == label else Role.BEGIN, field)
    return tags


def _bare_tags(labels: Sequence[bytes]) -> Tags:
    return {label: Tag(_ROLES[label.upper()], b"") for label in labels if label.upper() in _ROLES}


def _cut(label: bytes, spelling: tuple[bytes, bool]) -> tuple[bytes, bytes]:
    """The letter, in upper case, and the type. Both are empty if the label has another shape."""
    sign, last = spelling
    letter, between, rest = (
        (label[-1:], label[-2:-1], label[:-2]) if last else (label[:1], label[1:2], label[2:])
    )
    # The rest of a positional tag such as B------ names nothing.
    fits = between == sign and letter.isalpha() and rest.strip(b"-_")
    return (letter.upper(), rest) if fits else (b"", b"")


def _spelt(labels: Sequence[bytes], spelling: tuple[bytes, bool]) -> Tags:
    parts = ((label, *_cut(label, spelling)) for label in labels)
    return {label: Tag(_ROLES[letter], rest) for label, letter, rest in parts if letter in _ROLES}


def _typed_tags(labels: Sequence[bytes]) -> tuple[Tags, tuple[bytes, bool]]:
    """In the spelling that fits most labels, which comes too."""
    return max(((_spelt(labels, way), way) for way in _SPELLINGS), key=lambda pair: len(pair[0]))


def _respelt(labels: Sequence[bytes], tags: Tags) -> Tags:
    """Those of the other labels that are tags in a second spelling."""
    rest, types = [x for x in labels if x not in tags], {tag.type for tag in tags.values()}
    return {
        label: tag
        for spelling in _SPELLINGS
        for label, tag in _spelt(rest, spelling).items()
        if tag.type in types or tag.role in (Role.BEGIN, Role.INSIDE)
    }


def _convince(tags: Tags, labels: Sequence[bytes], spelling: tuple[bytes, bool]) -> bool:
    """Whether these tags are too many, or too well matched, to be there by chance."""
    others, outside = _others(labels, tags | _respelt(labels, tags)), _has_outside(labels)
    foreign = {_cut(label, spelling)[0] for label in others} - {b""}
    if not tags or (len(foreign) > 1 and not outside):
        return False  # N-x and V-x beside S-x: the letter is a part of speech
    opened = {tag.type for tag in tags.values() if tag.role == Role.BEGIN}
    if {_cut(label, spelling) for label in others} & {(b"A", kind) for kind in opened}:
        return False  # grade-A and grade-B
    if any(tag.role in (Role.INSIDE, Role.LAST) and tag.type in opened for tag in tags.values()):
        return outside or len(others) <= max(FEW_STRAYS, len(tags))
    if outside and any(label.startswith((b"B-", b"I-")) for label in tags):
        return len(others) <= max(FEW_STRAYS, len(tags))
    opens = any(_cut(label, spelling)[0] in b"BI" for label in tags)
    return len(others) < len(tags) + outside if opens else not others


def _convince_bare(tags: Tags, labels: Sequence[bytes]) -> bool:
    others, letters = _others(labels, tags), {label.upper() for label in tags}
    if len(others) > FEW_STRAYS or any(len(x) == 1 and x.isalpha() for x in others):
        return False  # an alphabet
    if letters >= {b"B", b"I"} or letters >= {b"B", b"E"} or letters == {b"I", b"E"}:
        return True
    return _has_outside(labels) and bool(letters & {b"B", b"I"} if others else letters)


def _odd_tag(labels: Sequence[bytes], tags: Tags, spelling: tuple[bytes, bool]) -> str:
    """Names a label that seems to belong to an entity, which it would cut short as a stray."""
    types, respelt = {tag.type for tag in tags.values()}, _respelt(labels, tags)
    others = _others(labels, tags)
    if len(others) > max(FEW_STRAYS, len(tags)):
        return (
            f"the label {show(next(iter(tags)))} is a tag, unlike most, such as {show(others[0])}"
        )
    for label in others:
        letter, rest = _cut(label, spelling)
        shares_type = label in types or (rest in types and letter != b"O")
        lettered = label[:1] in b"BI" and (len(label) == 1 or {label[1:], label[2:]} & types)
        if label in respelt or shares_type or lettered:
            return (
                f"the label {show(label)} looks like a tag, but not like {show(next(iter(tags)))}"
            )
    return ""


def _unknown_spelling(labels: Sequence[bytes]) -> str:
    """Names a pair such as `B:PER` and `I:PER`, if such pairs make up much of the set."""
    for form in rb"(?is)%s(.{2,})", rb"(?is)(.{2,}?)%s":
        opening, going_on = (
            {found[1]: label for label in labels if (found := re.fullmatch(form % word, label))}
            for word in (_OPENS, _GOES_ON)
        )
        if both := [kind for kind in opening if kind in going_on and kind.strip(b"-_")]:
            rest = set(_others(labels, {})) - {*opening.values(), *going_on.values()}
            if len(rest) <= (FEW_STRAYS if _has_outside(labels) else len(both)):
                pair = f"{show(opening[both[0]])} and {show(going_on[both[0]])}"
                return f"the labels {pair} look like tags, but fit no known scheme"
    return ""
