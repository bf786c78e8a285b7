"""Slow, obvious versions of the column reader, the matcher and the patterns; and random inputs."""

import re
import string
from typing import NamedTuple

CLASSES = {
    b"a": bytes.isalpha,
    b"d": bytes.isdigit,
    b"l": bytes.islower,
    b"p": lambda byte: byte in string.punctuation.encode(),
    b"s": bytes.isspace,
    b"u": bytes.isupper,
    b"w": bytes.isalnum,
}


def read_columns(data):
    sequences = [[]]
    for line in data.split(b"\n"):
        if line.split():
            sequences[-1].append(line.split())
        else:
            sequences.append([])
    return [rows for rows in sequences if rows]


def accepts(atom, byte):
    if not byte:
        return False
    if atom[1:].lower() in CLASSES:
        return CLASSES[atom[1:].lower()](byte) != atom[1:].isupper()
    return atom in (b".", byte, b"\\" + byte)


def match_here(expression, text, length):
    """Whether the expression matches at the start of text, and the length counter after trying."""
    if expression in (b"", b"$"):
        return not (expression and text), length
    size = 2 if expression.startswith(b"\\") else 1
    atom, rest = expression[:size], expression[size:]
    fits = accepts(atom, text[:1])
    if rest.startswith(b"*"):
        found, after = match_here(rest[1:], text, length)
        if found:
            return True, after
        return match_here(expression, text[1:], length + 1) if fits else (False, length + 1)
    if rest.startswith(b"?"):
        if fits:
            found, length = match_here(rest[1:], text[1:], length + 1)
            if found:
                return True, length
            length -= 1
        return match_here(rest[1:], text, length)
    return match_here(rest, text[1:], length + 1) if fits else (False, length + 1)


def search(expression, token):
    """The leftmost match's start and counted length, or None."""
    anchored = expression.startswith(b"^")
    for start in range(1 if anchored else len(token) + 1):
        found, length = match_here(expression[anchored:], token[start:], 0)
        if found:
            return start, length
    return None


def token_at(rows, t, offset, column):
    row = t + int(offset.lstrip(b"@"))
    if offset.startswith(b"@"):
        row = row - t + (len(rows) if row < t else -1)
    if 0 <= row < len(rows):
        return rows[row][column]
    sign, distance = (b"-", -row) if row < 0 else (b"+", row - len(rows) + 1)
    return b"_x" + sign + (b"%d" % distance if distance < 5 else b"#")


class Marker(NamedTuple):
    command: bytes
    offset: bytes
    column: int
    expression: bytes


def expand(parts, rows, t):
    """The observation at row t of a pattern, given as a list of texts and markers."""
    out = b""
    for part in parts:
        if isinstance(part, bytes):
            out += part
            continue
        piece = token = token_at(rows, t, part.offset, part.column)
        found, overrun = search(part.expression, token), False
        if part.command in b"tT":
            piece = b"true" if found else b"false"
        elif part.command in b"mM":
            start, length = found or (0, 0)
            piece, overrun = token[start : start + length], start + length > len(token)
        out += piece.lower() if part.command.isupper() else piece
        if overrun:
            break
    return out


def spell(parts):
    def text(marker):
        expression = b',"%s"' % marker.expression if marker.command in b"tmTM" else b""
        return b"%%%s[%s,%d%s]" % (marker.command, marker.offset, marker.column, expression)

    return b"".join(part if isinstance(part, bytes) else text(part) for part in parts)


_LETTERS = [bytes([byte]) for byte in b'aaabbAB771.-_$^*?+(["\\#%,\x01\x7f\x85\xa0\xc3\xa9\xff']
_ATOMS = re.findall(
    rb"\\?.", rb"aabA7....$^+([-\.\*\?\$\\\"\a\d\l\p\s\u\w\A\D\L\P\S\U\W\b" + b"\xc3"
)


def random_token(rng):
    return b"".join(rng.choices(_LETTERS, k=rng.choice([1, 1, 2, 3, 4, 6, 9, 17])))


def random_expression(rng):
    atoms = [
        rng.choice(_ATOMS) + rng.choice([b"", b"", b"?", b"?", b"*"])
        for _ in range(rng.randrange(6))
    ]
    text = b"".join([rng.choice([b"", b"^"]), *atoms, rng.choice([b"", b"$"])])
    return b"\\" + text if text[:2] in (b"^?", b"^*") else text


def random_pattern(rng, n_columns):
    parts = [rng.choice([b"u", b"u", b"u", b"b", b"*"]) + rng.choice([b"", b":", b"1 \xe9="])]
    for _ in range(rng.choice([0, 1, 1, 1, 2, 3, 12])):
        offset = rng.choice([b"%d", b"%+d", b" %d", b"@%d"]) % rng.choice([0, 0, *range(-6, 7)])
        command = bytes([rng.choice(b"xXtTmmMM")])
        parts.append(Marker(command, offset, rng.randrange(n_columns), random_expression(rng)))
        parts.append(rng.choice([b"", b"", b"/", b" Z"]))
    return parts


def random_sequences(rng, n, n_columns):
    words = [random_token(rng) for _ in range(40)]
    return [
        [rng.choices(words, k=n_columns) for _ in range(rng.choice([1, 2, 3, 5, 9]))]
        for _ in range(n)
    ]


def write_columns(sequences):
    return b"".join(b"".join(b" ".join(row) + b"\n" for row in rows) + b"\n" for rows in sequences)
