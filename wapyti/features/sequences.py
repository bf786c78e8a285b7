"""The forms in which callers hand over one sequence."""

from collections.abc import Iterable, Iterator
from typing import Any


def tokens_of(sequence: Any) -> Any:
    """The tokens, in something that can be counted and read twice. Faults are found later."""
    if isinstance(sequence, list):
        return sequence
    if isinstance(sequence, Iterator):
        return list(sequence)
    if not isinstance(sequence, Iterable) and hasattr(sequence, "items"):
        return sequence.items()  # python-crfsuite's own ItemSequence
    return sequence
