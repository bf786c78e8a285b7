"""Groups: WIDE sequences of about one length, which go through the lattice abreast."""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.abreast import WIDE
from wapyti.compiled.jit import Array


class Groups(NamedTuple):
    """Each int64 [groups, WIDE], longest first. The last group may have empty lanes."""

    firsts: Array  # each sequence's first token
    lengths: Array

    @property
    def fill(self) -> float:
        """The share of all lanes' steps that have a token."""
        return float(self.lengths.sum() / max(WIDE * self.lengths[:, 0].sum(), 1))


def make_groups(bounds: Array) -> Groups:
    lengths = np.diff(bounds)
    order, spare = np.argsort(-lengths, kind="stable"), (0, -len(lengths) % WIDE)
    return Groups(*(np.pad(x[order], spare).reshape(-1, WIDE) for x in (bounds[:-1], lengths)))
