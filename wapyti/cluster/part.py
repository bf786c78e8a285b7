"""A worker's side of the objective: the likelihood of its part of the corpus.

A sum over K parts exceeds a threshold only if one part exceeds threshold / K. So the gradient
takes two rounds: each part proposes such keys, then gives its exact values at all those proposed.
"""

import numpy as np

from wapyti.cluster.key_compression import compressed
from wapyti.cluster.keys import among, place, to_global, to_local, union
from wapyti.cluster.tasks import Lost
from wapyti.compiled.jit import Array
from wapyti.lattice.weights import Weights, pack
from wapyti.objectives.base import NO_OTHERS, Errors, Gradient, exceeds
from wapyti.objectives.index.scales import largest_values
from wapyti.objectives.likelihood.objective import Likelihood

FREQUENT = 8  # tokens per weight, from which it costs less to keep a block than to compute it twice


class Part:
    """`observations` holds the model's id of each of the part's own, in ascending order.

    Methods take and give the model's keys. A `stamp` names the weights that a call is about.
    """

    def __init__(self, likelihood: Likelihood, observations: Array) -> None:
        self._likelihood, self._observations = likelihood, observations
        self._frequent = _frequent_keys(likelihood)
        self._stamp: int | None = None

    def largest_values(self) -> tuple[Array, Array]:
        """Its observations, and the size of each one's largest value."""
        corpus, ids = self._likelihood.corpus, self._observations
        return ids, largest_values((corpus.unigrams, corpus.links.rows), len(ids))

    def evaluate(self, stamp: int, weights: Weights) -> tuple[float, Errors | None]:
        self._stamp, self._active = stamp, weights.keys
        self._at = self._likelihood.evaluate(to_local(weights, self._observations))
        return self._at.loss, self._at.errors

    def recall(self, stamp: int) -> Array:
        self._expect(stamp)
        assert self._at.recall  # parts count their errors
        return self._at.recall()

    def propose(self, stamp: int, kept: Array | None, threshold: float) -> Array:
        """The other keys where the gradient exceeds the threshold. None keeps the active ones."""
        self._expect(stamp)
        self._kept = self._active if kept is None else kept
        wanted = self._local(self._kept)
        if threshold != NO_OTHERS:  # other parts will ask for some of these
            wanted = union(wanted, self._frequent)
        self._known = self._gradient(wanted, threshold)
        large = self._known.keys[exceeds(*self._known[1:], threshold)]
        return large[~among(large, self._kept)]

    def measure(self, stamp: int, *proposals: Array) -> Array:
        """[2, keys]: the gradient and the curvature at the kept and the proposed keys."""
        self._expect(stamp)
        proposed = union(*proposals)
        self._keys = union(self._kept, proposed)
        out = np.zeros((2, len(self._keys)), np.float32)
        place(self._known, self._keys, out)
        missing = self._local(proposed[~among(proposed, self._known.keys)])
        if len(missing):
            place(self._gradient(missing, NO_OTHERS), self._keys, out)
        return out

    def conclude(self, stamp: int, threshold: float, *measures: Array) -> Gradient:
        """The whole corpus's gradient, from all the parts' measures."""
        self._expect(stamp)
        values, curvature = add(*measures)
        chosen = exceeds(values, curvature, threshold) | among(self._keys, self._kept)
        return Gradient(compressed(self._keys[chosen]), values[chosen], curvature[chosen])

    def _expect(self, stamp: int) -> None:
        if stamp != self._stamp:  # Dask has rebuilt the part on a restarted worker
            raise Lost

    def _local(self, keys: Array) -> Array:
        return to_local(Weights(keys, np.empty(len(keys), np.float32)), self._observations).keys

    def _gradient(self, local_keys: Array, threshold: float) -> Gradient:
        kept = Weights(local_keys, np.ones(len(local_keys), np.float32))
        found = self._at.gradient(kept, threshold)
        return found._replace(keys=to_global(found.keys, self._observations))


def add(*arrays: Array) -> Array:
    return sum(arrays[1:], arrays[0])


def _frequent_keys(likelihood: Likelihood) -> Array:
    corpus, labels = likelihood.corpus, np.arange(likelihood.n_labels)
    blocks = []
    for rows, previous in ((corpus.unigrams, np.array([-1])), (corpus.links.rows, labels)):
        least = FREQUENT * len(previous) * len(labels)
        owners = np.flatnonzero(np.bincount(rows.ids) >= least)
        if len(owners):
            blocks.append(pack(owners[:, None, None], previous[:, None], labels).ravel())
    return np.concatenate([np.empty(0, np.int64), *blocks])
