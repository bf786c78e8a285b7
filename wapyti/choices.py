"""What a setting may be. It stands apart from the training options, which labelling can skip."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

from wapyti.errors import OptionError

TYPES = ("maxent", "memm", "crf")  # in the order that model files number them
CONSTRAINTS = ("bio", "bilou", "grobid")
SCHEMES = ("auto", *CONSTRAINTS, "plain")  # how labels mark entities
_ABSTRACT = {int: numbers.Integral, float: numbers.Real}


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def checked(name: str, value: Any, kind: type, within: str = "") -> Any:
    """`value` as a plain `kind`, if it is one and lies within the interval."""
    wanted = kind, _ABSTRACT.get(kind, kind)
    if not (value in (True, False) if kind is bool else isinstance(value, wanted)):
        raise OptionError(
            f"{name} must be {'an' if kind is int else 'a'} {kind.__name__}, got {value!r}"
        )
    if within:
        low, high = map(float, within[1:-1].split(","))
        on_edge = (value == low and within[0] == "[") or (value == high and within[-1] == "]")
        if not (low < value < high or on_edge) or value == math.inf:
            raise OptionError(f"{name} must be in {within}, got {value}")
    return kind(value)
