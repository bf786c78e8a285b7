"""The negative log-likelihood of a corpus whose parts lie on a cluster's workers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wapyti.cluster.connection import Future
from wapyti.cluster.key_compression import compressed
from wapyti.cluster.keys import union
from wapyti.cluster.part import Part, add
from wapyti.cluster.placement import Placement
from wapyti.cluster.tasks import Packed, relay
from wapyti.compiled.jit import Array
from wapyti.lattice.weights import Weights
from wapyti.objectives.base import Errors, Evaluation, Gradient
from wapyti.objectives.index.scales import scales_of

FAN = 4  # the most results that one task combines


class ClusterLikelihood:
    """An Objective. Each method waits for the cluster once, and adds parts in a fixed order."""

    def __init__(self, parts: Placement, n_observations: int) -> None:
        self._parts, self._stamp, largest = parts, 0, np.zeros(n_observations)
        for ids, sizes in parts.surviving(
            lambda: parts.gather([parts.call(home, Part.largest_values) for home in parts.homes])
        ):
            largest[ids] = np.maximum(largest[ids], sizes)
        self.scales = scales_of(largest)

    def evaluate(self, weights: Weights) -> Evaluation:
        active = weights.nonzero()
        losses, errors = zip(*self._hold(active), strict=True)
        total = Errors._make(map(sum, zip(*errors, strict=True)))
        gradient, recall = partial(self._gradient, active), partial(self._recall, active)
        return Evaluation(sum(losses), gradient, total, recall)

    def _hold(self, weights: Weights) -> list[tuple[float, Errors]]:
        """Bring the parts to these weights. Each keeps only its latest evaluation."""
        self._weights, self._stamp = weights, self._stamp + 1
        return self._parts.surviving(self._evaluate, self._evaluate)

    def _gradient(self, weights: Weights, kept: Weights, threshold: float) -> Gradient:
        if self._weights is not weights:
            self._hold(weights)
        parts, keys = self._parts, kept.nonzero().keys
        news = None if np.array_equal(keys, self._weights.keys) else compressed(keys)

        def work() -> Gradient:
            proposals = self._each(Part.propose, self._send(news), threshold / len(parts.homes))
            measures = self._each(Part.measure, *self._narrow(union, proposals))
            arguments = self._stamp, threshold, *self._narrow(add, measures)
            return parts.gather([parts.call(parts.homes[0], Part.conclude, *arguments)])[0]

        return parts.surviving(work, self._evaluate)

    def _recall(self, weights: Weights) -> Array:
        if self._weights is not weights:
            self._hold(weights)
        parts = self._parts
        return add(*parts.surviving(lambda: parts.gather(self._each(Part.recall)), self._evaluate))

    def _evaluate(self) -> list[tuple[float, Errors]]:
        weights = self._weights._replace(keys=compressed(self._weights.keys))
        return self._parts.gather(self._each(Part.evaluate, self._send(weights)))

    def _each(self, method: Callable[..., Any], *args: Any) -> list[Future]:
        return [self._parts.call(home, method, self._stamp, *args) for home in self._parts.homes]

    def _send(self, value: Any) -> Any:
        """For many workers, pass a value through the scheduler once. For a few, save the hop."""
        homes = self._parts.homes
        if value is None or len(homes) <= FAN:
            return Packed(value)
        return self._parts.cluster.submit(homes[0].worker, relay, value)

    def _narrow(self, combine: Callable[..., Array], futures: list[Future]) -> list[Future]:
        """Combine the parts' results in a tree, until the task that uses them can do the rest."""
        workers = [home.worker for home in self._parts.homes]
        while len(futures) > FAN:
            workers = workers[::FAN]
            futures = [
                self._parts.cluster.submit(worker, combine, *futures[i * FAN : (i + 1) * FAN])
                for i, worker in enumerate(workers)
            ]
        return futures
