"""A sequence of attributes in the classes that `walker` takes, or the reason why it is none."""

from collections.abc import Mapping, Set
from numbers import Real
from typing import Any

import numpy as np

from wapyti.errors import DataError
from wapyti.features.strings import to_bytes, to_str
from wapyti.limits import NESTING, VALUE

_EXPECTED = "a list of str, or a dict of str, bool, float or nested values"


class _Fault(Exception):
    """The cause, without its place."""


def plain_sequence(tokens: Any, number: int) -> list[Any]:
    if isinstance(tokens, np.ndarray) and tokens.ndim == 2 and tokens.dtype.kind in "biuf":
        matrix = np.array(tokens).astype(np.float32 if tokens.dtype == "=f4" else float, "C")
        if (np.abs(matrix) <= VALUE).all():
            return list(matrix)
    if isinstance(tokens, str | bytes | Mapping) or not np.iterable(tokens):
        raise DataError(f"sequence {number}: expected a list of tokens, got {tokens!r:.60}")
    plain: list[Any] = []
    try:
        for token in tokens:
            plain.append(_container(token, "", 1))
    except _Fault as fault:
        raise DataError(f"sequence {number}, position {len(plain)}: {fault}") from None
    return plain


def _container(items: Any, prefix: str, depth: int) -> Any:
    if depth > NESTING:
        raise _Fault(f"its values are nested over {NESTING} deep; does one hold itself?")
    if isinstance(items, Mapping):
        plain = {}
        for key, value in items.items():
            name = _text(key, {key: value})
            plain[name] = _value(value, prefix + to_str(name), depth)
        return plain
    if isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype.kind in "biuf":
        vector = np.array(items).astype(float)
        for i in np.flatnonzero(~(np.abs(vector) <= VALUE))[:1]:
            _value(vector[i], f"{prefix}{i}", depth)
        return vector
    whole = {prefix[:-1]: items} if prefix else items
    if isinstance(items, str | bytes) or not hasattr(items, "__len__") or not np.iterable(items):
        raise _Fault(f"expected {_EXPECTED}, got {whole!r:.80}")
    names = [_text(name, whole) for name in items]
    return sorted(names) if isinstance(items, Set) else names


def _value(value: Any, name: str, depth: int) -> Any:
    if isinstance(value, str | bytes):
        return _text(value, {name: value})
    if not isinstance(value, Real | np.bool_) or isinstance(value, np.timedelta64):
        return _container(value, f"{name}:", depth + 1)
    number: Any = value.item() if isinstance(value, np.generic) else value
    if not -VALUE <= number <= VALUE:
        raise _Fault(f"{name} is {value}, not a number within {VALUE:g}")
    return float(value)


def _text(text: Any, whole: Any) -> bytes:
    try:
        if isinstance(text, str | bytes):
            return to_bytes(text) if isinstance(text, str) else memoryview(text).tobytes()
    except UnicodeError:
        pass
    raise _Fault(f"expected {_EXPECTED}, got {whole!r:.80}")
