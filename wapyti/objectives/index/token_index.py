"""Each observation's tokens and bundles, and tasks of equal cost over the observations."""

import numpy as np

from wapyti.compiled.rows import Rows, starts_of, transpose
from wapyti.compiled.threads import split_by_cost

TASK_COST = 1 << 17  # floats added
SHORT = 12  # tokens


class TokenIndex:
    """`tokens` has a row per observation, and `members` one per bundle, or sublist of one.

    `kind` is 0 for unigram weights or PAIR, and `width` is a block's.
    """

    def __init__(
        self, tokens: Rows, members: Rows, n_observations: int, width: int, kind: int
    ) -> None:
        self.tokens, self.holders, self.kind = tokens, transpose(members, n_observations), kind
        self.in_bundle = self.holders.starts[1:] > self.holders.starts[:-1]
        starts = tokens.starts[: n_observations + 1]
        used = self.in_bundle | (starts[1:] > starts[:-1])
        costs = starts + self.holders.starts + 4 * starts_of(used)
        self.tasks = split_by_cost(costs, TASK_COST / width)
        # Within a task, short lists go by length: the processor then foresees each loop's end.
        ranks = np.arange(len(self.tasks) - 1, dtype=np.uint16).repeat(np.diff(self.tasks))
        ranks = ranks * (SHORT + 1) + np.minimum(np.diff(starts), SHORT).astype(np.uint16)
        self.order = np.argsort(ranks, kind="stable").astype(np.uint32)
