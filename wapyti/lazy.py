"""Attributes that are computed when first read."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    """Without the lock that all instances share before Python 3.12.

    It makes threads wait for each other, and a child that is forked meanwhile waits for ever.
    """

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        vars(self)["lock"] = nullcontext()
