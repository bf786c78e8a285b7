"""Numbers to and from text, exactly, and without Python work for the usual forms."""

import math
import re
from typing import Any

import numpy as np

from wapyti.compiled.jit import Array, helper, inline, kernel
from wapyti.compiled.scalar import float_bits, fused_multiply_add, print_fixed
from wapyti.features.strings import Strings, put_byte

PLUS, MINUS, POINT, ZERO, LETTER_A, LETTER_E, LETTER_P, LETTER_X = b"+-.0aepx"
TENS = np.array([float(10**k) for k in range(23)])  # all exact
TWOS = np.ldexp(1.0, np.arange(-1000, 901))
_DECIMAL = re.compile(rb"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_HEXADECIMAL = re.compile(rb"[+-]?0x([\da-f]+\.?[\da-f]*|\.[\da-f]+)p[+-]?\d{1,4}", re.IGNORECASE)


def parse_numbers(strings: Strings) -> Array:
    """float64 values of decimal and C hexadecimal numbers; nan for anything not finite."""
    values = np.empty(strings.size)
    _parse_usual(strings, values)
    for i in np.flatnonzero(np.isnan(values)).tolist():
        values[i] = _parse_any(strings.at(i))
    return values


def _parse_any(text: bytes) -> float:
    value = math.nan
    if _DECIMAL.fullmatch(text):
        value = float(text)
    elif _HEXADECIMAL.fullmatch(text):
        try:
            value = float.fromhex(text.decode())
        except OverflowError:
            return math.nan
    return value if math.isfinite(value) else math.nan


@kernel
def _parse_usual(strings: Strings, values: Array) -> None:
    for i in range(len(values)):
        values[i] = _usual(strings.text, strings.starts[i], strings.ends[i])


@inline
def _usual(text: Array, at: int, end: int) -> float:
    """The value if one rounded operation on exact operands gives it, or else nan."""
    sign = -1.0 if text[at] == MINUS else 1.0
    at += (text[at] == MINUS) | (text[at] == PLUS)
    hexadecimal = at + 1 < end and text[at] == ZERO and text[at + 1] == LETTER_X
    base, at = (16, at + 2) if hexadecimal else (10, at)
    mantissa, digits, point = 0, 0, -1
    while at < end and mantissa < 1 << 53:
        byte: Any = np.int64(text[at])
        digit = byte - (LETTER_A - 10 if byte >= LETTER_A else ZERO)
        if byte == POINT and point < 0:
            point = digits
        elif (digit >= 0) & (digit < (base if byte >= LETTER_A else 10)):
            mantissa = mantissa * base + digit
            digits += 1
        else:
            break
        at += 1
    power = 0
    if at + 1 < end and text[at] == (LETTER_P if hexadecimal else LETTER_E):
        negative = text[at + 1] == MINUS
        at += 1 + (negative | (text[at + 1] == PLUS))
        power, stop = read_integer(text, at, end)
        if stop == at:
            return np.nan
        power, at = -power if negative else power, stop
    elif hexadecimal:
        return np.nan
    power -= (digits - point if point >= 0 else 0) * (4 if hexadecimal else 1)
    if at != end or digits == 0 or mantissa >= 1 << 53:
        return np.nan
    if hexadecimal:
        return sign * mantissa * TWOS[power + 1000] if -1000 <= power <= 900 else np.nan
    if -22 <= power <= 22:
        return sign * (mantissa * TENS[power] if power >= 0 else mantissa / TENS[-power])
    return np.nan


@inline
def read_integer(text: Array, at: int, end: int) -> tuple[int, int]:
    """The value of up to 18 digits at text[at], and where they end."""
    value: Any = 0
    stop = at + 18 if at + 18 < end else end
    while at < stop and ZERO <= text[at] <= ZERO + 9:
        value = value * 10 + (np.int64(text[at]) - ZERO)
        at += 1
    return value, at


@inline
def put_integer(out: Array, at: int, value: int, least: int) -> int:
    """Write a value that is not negative, in `least` digits or more. Returns where it ends."""
    n, rest, ten = least, np.uint64(value), np.uint64(10)
    while value >= TENS[n]:
        n += 1
    for i in range(n - 1, -1, -1):
        out[at + i] = np.uint64(ZERO) + rest % ten
        rest //= ten
    return at + n


def fixed_width(values: Array, decimals: int) -> int:
    """Room for `put_fixed` to write any of the values."""
    largest = np.abs(values).max(initial=0, where=np.isfinite(values))
    return len(f"-{largest:.0f}.") + decimals + 4


@helper
def put_fixed(out: Array, at: int, x: float, decimals: int) -> int:
    """Write x as C's %.*f does. Returns where it ends."""
    size = abs(x)
    if decimals > 15 or not size * TENS[decimals] < 1e15:
        return at + print_fixed(out, at, decimals, x)
    scaled = size * TENS[decimals]
    units = np.int64(scaled)
    over = scaled - units - 0.5
    if over == 0:  # a tie, unless the product was rounded
        over = fused_multiply_add(size, TENS[decimals], -scaled)
    units += (over > 0) | ((over == 0) & (units & 1 == 1))
    out[at] = MINUS
    at = put_integer(out, at + (float_bits(x) < 0), units, decimals + 1)
    if decimals == 0:
        return at
    for i in range(decimals):
        out[at - i] = out[at - i - 1]
    out[at - decimals] = POINT
    return at + 1


@inline
def put_hexadecimal(out: Array, at: int, x: float) -> int:
    """Write x, finite and not 0, as C's %a does: 24 bytes at most. Returns where it ends."""
    bits = float_bits(x)
    fraction, exponent = bits & ((1 << 52) - 1), bits >> 52 & 0x7FF
    out[at] = MINUS
    at = put_byte(out, put_byte(out, at + (bits < 0), ZERO), LETTER_X)
    at = put_byte(out, at, ZERO + (exponent > 0))
    out[at] = POINT
    at += fraction != 0
    while fraction != 0:
        digit = fraction >> 48
        at = put_byte(out, at, digit + (ZERO if digit < 10 else LETTER_A - 10))
        fraction = fraction << 4 & ((1 << 52) - 1)
    power = exponent - 1023 if exponent > 0 else -1022
    at = put_byte(out, put_byte(out, at, LETTER_P), MINUS if power < 0 else PLUS)
    return put_integer(out, at, abs(power), 1)
