"""Writing Wapiti's model files."""

from typing import BinaryIO

import numpy as np

from wapyti.choices import TYPES
from wapyti.compiled.jit import Array, kernel
from wapyti.features.numbers import put_hexadecimal, put_integer
from wapyti.features.strings import SLACK, Strings, put_byte, put_string, to_strings
from wapyti.model.parameters import Parameters

COLON, COMMA, EQUALS, NEWLINE = b":,=\n"
LINES_AT_ONCE = 1 << 16


def write_model(model: Parameters, file: BinaryIO) -> None:
    sources, last_column = model.patterns.sources, max(model.patterns.n_columns - 1, 0)
    file.write(b"#mdl#%d#%d\n" % (TYPES.index(model.type), len(model.weights.keys)))
    file.write(b"#rdr#%d/%d/%d\n" % (len(sources), last_column, model.by_line))
    _write_strings(to_strings(sources), file)
    for names in (model.labels, model.observations):
        file.write(b"#qrk#%d\n" % names.size)
        _write_strings(names, file)
    out = np.empty(48 * LINES_AT_ONCE, np.uint8)
    for _, indices, values in model.in_file_order():
        for done in range(0, len(indices), LINES_AT_ONCE):
            part = slice(done, done + LINES_AT_ONCE)
            file.write(out[: _format_weights(indices[part], values[part], out)].data)


def _write_strings(strings: Strings, file: BinaryIO) -> None:
    for done in range(0, strings.size, LINES_AT_ONCE):
        part = strings.take(slice(done, done + LINES_AT_ONCE))
        out = np.empty((part.ends - part.starts).sum() + 16 * part.size + SLACK, np.uint8)
        file.write(out[: _format_strings(part, out)].data)


@kernel
def _format_strings(strings: Strings, out: Array) -> int:
    at = 0
    for i in range(len(strings.starts)):
        at = put_byte(out, put_integer(out, at, strings.ends[i] - strings.starts[i], 1), COLON)
        at = put_byte(out, put_byte(out, put_string(out, at, strings, i), COMMA), NEWLINE)
    return at


@kernel
def _format_weights(indices: Array, values: Array, out: Array) -> int:
    at = 0
    for i in range(len(indices)):
        at = put_byte(out, put_integer(out, at, indices[i], 1), EQUALS)
        at = put_byte(out, put_hexadecimal(out, at, values[i]), NEWLINE)
    return at
