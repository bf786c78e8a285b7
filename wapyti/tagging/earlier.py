"""Telling an earlier output of `label`, which may be replaced, from data, which may not."""

import os
import re
from collections.abc import Collection

from wapyti.errors import FileError
from wapyti.features.reading import CONLLU_FIELDS, reading_of
from wapyti.files import Path
from wapyti.kinds import HEAD_BYTES, Kind, check_kind, head_of

_SCORE_LINE = rb"# 0 -?(\d+\.\d{6}|inf|nan)\n"


def check_labelled(output: Path, data: Path, labels: Collection[bytes], plain: bool) -> None:
    """Refuse an `output` that would destroy a file. A `plain` one holds all of its `data`."""
    if not os.path.isfile(output) or os.fspath(output) == "-":
        return
    if not (os.path.isfile(data) and os.path.samefile(data, output)):
        kind = Kind("an earlier output of label", lambda head: _is_output(head, data, labels))
        check_kind(output, kind)
    elif not plain or _has_gold(data):
        cause = "this output would replace its input, and not hold all of it; name another file"
        raise FileError(f"{os.fspath(output)}: {cause}")


def _has_gold(data: Path) -> bool:
    if not (target := reading_of(data).target):
        return False
    words = (line.split(b"\t") for line in _rows(head_of(data), data))
    field = CONLLU_FIELDS.index(target)
    return any(cells[field] != b"_" for cells in words if len(cells) > field and cells[0].isdigit())


def _rows(head: bytes, data: Path) -> list[bytes]:
    """The whole lines of a file's start that are neither blank nor skipped."""
    skip = reading_of(data).skip
    lines = head.removeprefix(b"\xef\xbb\xbf").split(b"\n")[:-1]
    rows = (line.rstrip(b"\r") for line in lines if line.strip())
    return [row for row in rows if not (skip and re.search(skip, row.decode(errors="replace")))]


def _is_output(head: bytes, data: Path, labels: Collection[bytes]) -> bool:
    """In any of its layouts, and perhaps of other data or another model."""
    if re.match(_SCORE_LINE, head) or (head[:1] == b"{" and b'"marginals": [' in head):
        return True
    rows, inputs = _rows(head, data), _rows(head_of(data), data)
    target = reading_of(data).target
    if target and any(b"\t" in row for row in rows):
        field = CONLLU_FIELDS.index(target)
        pairs = zip(*([row.split(b"\t") for row in x] for x in (rows, inputs)), strict=False)
        same = all(a[:field] + a[field + 1 :] == b[:field] + b[field + 1 :] for a, b in pairs)
        return bool(inputs) and same
    if not rows or b"\r\n" in head or (len(head) < HEAD_BYTES and not head.endswith(b"\n\n")):
        return False
    lines, _, lasts = zip(*(row.rpartition(b"\t") for row in rows), strict=True)
    known = sum(last in labels for last in lasts) > len(rows) / 2
    if not any(lines):  # labels alone
        return known or (
            _lengths(head) == _lengths(head_of(data)) and len(set(lasts)) < len(set(inputs))
        )
    if not all(lines):
        return False
    if inputs and all(a == b for a, b in zip(lines[:3], inputs, strict=False)):
        return True
    # Other data with a tab before its label is as wide as the input, and has one column of labels.
    twice = sum(line.split()[-1:] == [last] for line, last in zip(lines, lasts, strict=True))
    wider = not inputs or len(rows[0].split()) != len(inputs[0].split())
    return known and (wider or twice > len(rows) / 2)


def _lengths(head: bytes) -> list[int]:
    """Of the first few sequences."""
    return [len(rows.strip().split(b"\n")) for rows in re.split(rb"\n\s*\n", head.strip())[:5]]
