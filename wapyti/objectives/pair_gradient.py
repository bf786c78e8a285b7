"""The gradient of label-pair weights whose observations vary by position.

Tokens with one set of pair observations are taken in runs: a run's residual matrix is formed once
and added to each observation of the set. Threads share out the previous labels, and also the runs
when the gradient is small enough to keep in parts. One too large to hold is done in bands of rows.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import Rows, value_of
from wapyti.compiled.scalar import LOCAL, local_array
from wapyti.compiled.simd import LANES, aligned, load, store, vexp
from wapyti.compiled.sweeps import add_to_rows
from wapyti.compiled.threads import claim, split_by_cost
from wapyti.features.corpus import Corpus
from wapyti.lattice.scores import add_scaled, fill
from wapyti.lattice.table import Table, add_columns
from wapyti.lattice.transitions import Links
from wapyti.lattice.weights import LABEL_BITS, PAIR
from wapyti.objectives.bundles import Bundled
from wapyti.objectives.residuals import Residuals, gold_variance, sum_pair_residuals
from wapyti.objectives.selection import Blocks, Index, Selection

BYTES_PER_THREAD = 3 << 26  # of dense gradient held at once
BYTES_IN_PARTS = 1 << 24


class Runs(NamedTuple):
    tokens: Array  # int32: those that open no sequence, set by set
    starts: Array  # run r is tokens[starts[r]:starts[r + 1]]


class PairGradient:
    def __init__(
        self,
        corpus: Corpus,
        members: Rows,
        n_observations: int,
        n_labels: int,
        residuals: Residuals,
    ) -> None:
        self.links, self.n_labels, self.residuals = corpus.links, n_labels, residuals
        self.stride = residuals.unigrams.shape[1]
        self.index = Index(
            Bundled(corpus.links.rows, members), n_observations, self.stride * n_labels, PAIR
        )
        inner = np.diff(corpus.links.rows.starts) > 0
        inner[corpus.bounds[:-1]] = False
        tokens = np.flatnonzero(inner).astype(np.int32)
        tokens = tokens[np.argsort(corpus.links.sets[tokens], kind="stable")]
        opens = np.diff(corpus.links.sets[tokens], prepend=-1) != 0
        opens[:: residuals.longest_run] = True
        starts = np.append(np.flatnonzero(opens), len(tokens))
        self.runs = Runs(tokens, starts)
        self._costs = (starts + 16 * np.arange(len(starts))) * self.stride * n_labels

    def add(self, table: Table, shifts: Array, out: Selection) -> None:
        """`shifts` are those that the forward pass took from each matrix."""
        kept, threshold, team = out.kept, out.threshold, out.team
        # Two lattices can agree on every label and still differ on pairs: no bound holds.
        bound = -1.0 if self.residuals.n_lattices == 2 and threshold < np.inf else threshold
        owners, tasks = self.index.screen(self.residuals.miss, kept, bound, team)
        if len(owners) == 0:
            return
        n_owners, owners = len(owners), np.concatenate([owners, self.index.bundles])
        all_tasks = np.append(tasks, n_owners + self.index.bundle_tasks[1:])
        places = np.full(len(table.slots), -1, np.int32)
        places[owners] = np.arange(len(owners))
        row_bytes = 8 * self.stride * len(owners)
        most_parts = min(max(BYTES_IN_PARTS // (row_bytes * self.n_labels), 1), 128)
        parts = split_by_cost(self._costs, 1 << 21, most_parts)
        parts = parts if len(parts) > 1 else np.zeros(2, np.int64)
        n_parts = len(parts) - 1
        n_bands = min(
            -(-row_bytes * self.n_labels // (BYTES_PER_THREAD * team.size)), self.n_labels
        )
        first = out.size
        for rows in np.array_split(np.arange(self.n_labels), n_bands):
            low, height = int(rows[0]), len(rows)
            sums = aligned(n_parts * len(owners), 2 * height * self.stride, np.float32, np.zeros)
            n_cuts = 1 if n_parts >= 4 * team.size else min(team.size, height)
            cuts = low + height * np.arange(n_cuts + 1) // n_cuts
            scratch = [aligned(3, height * self.stride, np.float32) for _ in range(team.size)]
            work = self.runs, self.links, self.residuals, table, shifts, places, parts, cuts
            team.run(_scatter, n_parts * n_cuts, *work, sums, each=scratch)
            blocks = Blocks(sums[:n_owners], owners, tasks, PAIR | low << LABEL_BITS, self.stride)
            team.run(_total, len(all_tasks) - 1, sums, len(owners), all_tasks)
            self.index.add_bundles(blocks, sums[n_owners : len(owners)], team)
            out.add(blocks)
            del sums, blocks
        if n_bands > 1:
            out.sort_from(first)


@kernel
def _scatter(
    queue: Array,
    runs: Runs,
    links: Links,
    residuals: Residuals,
    table: Table,
    shifts: Array,
    places: Array,
    parts: Array,
    cuts: Array,
    sums: Array,
    scratch: Array,
) -> None:
    """A task takes one part of the runs, and the previous labels between two cuts."""
    rows, gold, stride, half = links.rows, residuals.gold, table.stride, sums.shape[1] // 2
    n_blocks = len(sums) // (len(parts) - 1)
    picked, factors = local_array(places), local_array(sums)
    for task in claim(queue):
        part, cut = task // (len(cuts) - 1), task % (len(cuts) - 1)
        low, high = cuts[cut], cuts[cut + 1]
        at, width = (low - cuts[0]) * stride, (high - low) * stride
        logs, exps, total = scratch[0][:width], scratch[1][:width], scratch[2][:width]
        mine = sums[part * n_blocks : (part + 1) * n_blocks]
        built = -1
        for r in range(parts[part], parts[part + 1]):
            tokens = runs.tokens[runs.starts[r] : runs.starts[r + 1]]
            first = tokens[0]
            if links.sets[first] != built and residuals.n_lattices:
                built = links.sets[first]
                fill(logs, 0.0)
                add_columns(logs, table, rows, first, low * stride)
                for c in range(0, width, LANES):
                    store(exps, c, vexp(load(logs, c) - shifts[built]))
            sum_pair_residuals(total, logs, exps, low, tokens, residuals)
            start, end = rows.starts[first], rows.starts[first + 1]
            while start < end:
                n, stop = 0, start + LOCAL if start + LOCAL < end else end
                for k in range(np.uint64(start), np.uint64(stop)):
                    picked[n], factors[n] = places[np.uint32(rows.ids[k])], value_of(rows, k)
                    n += picked[n] >= 0
                add_to_rows(total, mine, picked, factors, n, at)
                for t in tokens:
                    if low <= gold[t - 1] < high and gold[t] >= 0:
                        extra = np.float32(gold_variance(residuals, t))
                        where = half + (gold[t - 1] - cuts[0]) * stride + gold[t]
                        for i in range(np.uint64(n)):
                            mine[np.uint32(picked[i]), np.uint64(where)] += factors[i] * extra
                start = stop


@kernel
def _total(queue: Array, sums: Array, n_blocks: int, tasks: Array) -> None:
    """Add the other parts to the first, in order, and complete the curvature."""
    half = sums.shape[1] // 2
    for task in claim(queue):
        for b in range(tasks[task], tasks[task + 1]):
            for other in range(b + n_blocks, len(sums), n_blocks):
                add_scaled(sums[b], sums[other], 1.0)
            add_scaled(sums[b][half:], sums[b][:half], 1.0)
