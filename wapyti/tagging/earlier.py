"""Telling an earlier output of `label`, which may be replaced, from data, which may not."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from wapyti.errors import FileError
from wapyti.features.reading import CONLLU_FIELDS, reading_of
from wapyti.files import BeforeReplacing, Path
from wapyti.kinds import HEAD_BYTES, Kind, check_kind, head_of
from wapyti.monitor import log

_SCORE_LINE = rb"(?m)^# 0 -?(\d+\.\d{6}|inf|nan)\n"  # skipped rows may come before it
_SEAL = "user.wapyti.labelled"  # an extended attribute


def check_labelled(
    output: Path, data: Path, labels: Collection[bytes], plain: bool
) -> BeforeReplacing | None:
    """Refuse an `output` that would destroy a file. A `plain` one holds all of its `data`.

    The result is for `open_output`.
    """
    if not os.path.isfile(output) or os.fspath(output) == "-":
        return _keep_and_seal
    if not (os.path.isfile(data) and os.path.samefile(data, output)):
        kind = Kind("an earlier output of label", lambda head: _is_output(head, data, labels))
        if not _is_sealed(output):
            check_kind(output, kind)
        return _keep_and_seal
    if not plain or _has_gold(data):
        cause = "this output would replace its input, and not hold all of it; name another file"
        raise FileError(f"{os.fspath(output)}: {cause}")
    return None


def _keep_and_seal(draft: str, target: str) -> None:
    """Gold labels can look exactly like a model's, so copy aside what we did not write."""
    if os.path.isfile(target) and os.path.getsize(target) and not _is_sealed(target):
        import filecmp
        import shutil

        if not filecmp.cmp(draft, target, shallow=False):
            shutil.copy2(target, f"{target}~")
            log.warning("warning: %s may have held gold labels; it is kept as %s~", target, target)
    with suppress(OSError, AttributeError):  # not every system has extended attributes
        os.setxattr(draft, _SEAL, _version(draft))


def _is_sealed(path: Path) -> bool:
    with suppress(OSError, AttributeError):
        return os.getxattr(path, _SEAL) == _version(path)
    return False


def _version(path: Path) -> bytes:
    """Correcting the labels by hand changes it."""
    status = os.stat(path)
    return b"%d %d" % (status.st_size, status.st_mtime_ns)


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
    if head.startswith(b'{"tokens": ['):
        return b'"marginals": [' in head or b"\n" not in head
    if re.search(_SCORE_LINE, head):
        return True
    start = head_of(data)
    rows, inputs = _rows(head, data), _rows(start, data)
    if (target := reading_of(data).target) and b"\t" in head:
        return bool(inputs) and _differ_only_in(CONLLU_FIELDS.index(target), rows, inputs)
    if not rows or b"\r\n" in head or (len(head) < HEAD_BYTES and not head.endswith(b"\n\n")):
        return False
    lines, _, lasts = zip(*(row.rpartition(b"\t") for row in rows), strict=True)
    known = sum(last in labels for last in lasts) > len(rows) / 2
    if not any(lines):  # labels alone
        return known or (_lengths(head) == _lengths(start) and len(set(lasts)) < len(set(inputs)))
    if not all(lines):
        return False
    echoed = inputs and all(a == b for a, b in zip(lines[:3], inputs, strict=False))
    pairs = zip(lines, lasts, strict=True)
    after_gold = sum(line.split()[-1:] == [last] for line, last in pairs) > len(rows) / 2
    # Gold data may also have a tab before its label, but that is then the input's own layout.
    ours = _layouts(inputs) != _layouts(rows) and _layouts(inputs) & _layouts(lines)
    return bool(echoed or after_gold or (known and (ours or not inputs)))


def _differ_only_in(field: int, rows: list[bytes], others: list[bytes]) -> bool:
    pairs = ((a.split(b"\t"), b.split(b"\t")) for a, b in zip(rows, others, strict=False))
    return all(a[:field] + a[field + 1 :] == b[:field] + b[field + 1 :] for a, b in pairs)


def _layouts(rows: Iterable[bytes]) -> set[tuple[int, int]]:
    return {(len(row.split()), row.count(b"\t")) for row in rows}


def _lengths(head: bytes) -> list[int]:
    """Of the first few sequences."""
    return [len(rows.strip().split(b"\n")) for rows in re.split(rb"\n\s*\n", head.strip())[:5]]
