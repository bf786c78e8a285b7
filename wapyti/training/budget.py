"""Estimating the memory that training needs, to refuse early what cannot fit."""

import numpy as np

from wapyti.capacity import require
from wapyti.compiled.simd import padded
from wapyti.errors import show
from wapyti.features.encoder import PAIR, UNIGRAM
from wapyti.options import Options
from wapyti.training.data import Dataset

PROCESS_BYTES = 2e8


def check_memory(data: Dataset, options: Options, n_threads: int, restricted: bool = False) -> None:
    model, corpus = data.model, data.corpus
    n_labels, n_tokens = model.labels.size, len(corpus.gold)
    stride, linked = padded(n_labels), corpus.links.n_sets > 0
    n_features = int(model.block_starts()[-1])
    n_entries = len(corpus.unigrams.ids) + len(corpus.links.rows.ids)
    rows_per_token = 1 + 2 * (corpus.links.n_sets > 1) * (1 + (options.partial is not None))
    lattices = 4 * stride * (n_tokens * rows_per_token + 2 * corpus.longest)
    lattices += linked * 8 * stride * stride * min(n_threads, corpus.n_sequences)
    if options.solver.dense_bytes:
        weights = options.solver.dense_bytes * n_features * stride / n_labels
    else:
        # Under L1 the first iteration frees about one weight for each label that an
        # observation was seen with. That is nearly always a small multiple of the observations.
        sparse = options.rho1 > 0 or options.clip or restricted
        n_free = min(n_features, n_entries, 3 * model.observations.size) if sparse else n_features
        weights = n_free * (60 + 8 * (options.histsz if "histsz" in options.solver.options else 1))
    needed = PROCESS_BYTES + 8 * n_entries + 40 * model.observations.size + lattices + weights
    advice = _costliest(data)
    if lattices > weights:
        advice = f"most of it for {n_tokens:,} tokens with {n_labels:,} labels"
        advice += " (is the last column the label?)" if n_labels > 1000 else "; try --cluster"
        advice += f"; {_costliest(data)}"
    elif options.solver.dense_bytes or options.rho1 == 0:
        advice += "; l-bfgs or rprop with --rho1 above 0 keep only the active ones"
    require(needed, "training", advice)


def _costliest(data: Dataset) -> str:
    if not data.births.any():
        return f"the model has {data.model.block_starts()[-1]:,} features"
    y, patterns = data.model.labels.size, data.model.patterns.items
    sizes = {UNIGRAM: y, PAIR: y * y}
    costs = data.births * [
        y if data.model.by_line else sizes.get(p.head[0], y + y * y) for p in patterns
    ]
    worst = int(np.argmax(costs))
    return (
        f"the costliest pattern is {show(patterns[worst].source)}, with {costs[worst]:,} features"
    )
