"""Putting a training run together from an encoded data set. Every front end does it here."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import NO_VALUES
from wapyti.compiled.threads import Team
from wapyti.errors import ClusterError
from wapyti.features.corpus import FOREIGN, Corpus
from wapyti.lattice.weights import Weights
from wapyti.model.parameters import Parameters
from wapyti.monitor import Monitor, Progress, log
from wapyti.objectives.base import Objective
from wapyti.objectives.likelihood.objective import Likelihood
from wapyti.objectives.likelihood.restricted import Allowed, Restricted
from wapyti.options import Options
from wapyti.solvers.state import State
from wapyti.training.budget import check_memory
from wapyti.training.data import Dataset
from wapyti.training.fit import fit

HEAVIEST = 1e9  # of sample weights, in their unit: sums of their squares must fit float32


class Trained(NamedTuple):
    model: Parameters
    history: list[Progress]
    failure: ClusterError | None  # the model is then the last good one
    state: tuple[State, Parameters] | None  # if one was given, with the model that it fits


class Run(NamedTuple):
    """`_replace` gives another run on the same index of the corpus, say with other penalties."""

    model: Parameters  # numbers the labels and observations
    objective: Objective
    options: Options
    team: Team
    unit: float = 1.0  # the objective's sample weights are the data's divided by this

    def train(
        self,
        monitor: Monitor,
        start: Weights | None = None,
        devel: Corpus | None = None,
        state: State | None = None,
    ) -> Trained:
        """From `start`, or the model's weights. With `devel`, the errors shown are its own."""
        held_out = None if devel is None else _likelihood(devel, self.model, self.team)
        start = self.model.weights if start is None else start
        result = fit(
            self.objective, start, self.options, self.team, monitor, held_out, state, self.unit
        )
        model = self.model._replace(weights=result.weights)
        final = _compact(model) if self.options.compact else model
        return Trained(final, result.history, result.failure, (state, model) if state else None)

    def predictor(self, corpus: Corpus) -> Callable[[Weights], Array]:
        """A function from weights to each token's best label. The corpus's own are not read."""
        blind = corpus._replace(gold=np.full_like(corpus.gold, FOREIGN))
        objective = _likelihood(blind, self.model, self.team)
        return lambda weights: objective.predict(weights.astype(np.float32)).labels


def assemble(
    data: Dataset, options: Options, allowed: Allowed | None = None, errors: bool = True
) -> Run:
    """Refuses a run that cannot fit in memory.

    Only the `allowed` weights may leave zero, if the solver `restricts`. Without `errors`, they
    are counted only if a stopping rule reads them.
    """
    team = Team(options.nthread)
    check_memory(data, options, team.size, restricted=bool(allowed and not allowed.any_unigram))
    corpus, unit = data.corpus, 1.0
    if len(corpus.importance) and options.solver.likelihood:
        corpus, unit = _in_typical_weights(corpus)
    objective: Objective = _likelihood(corpus, data.model, team, errors or options.stopwin > 0)
    objective = Restricted(objective, allowed) if allowed else objective
    return Run(data.model, objective, options, team, unit)


def _in_typical_weights(corpus: Corpus) -> tuple[Corpus, float]:
    """Solvers size their steps for sample weights near 1. Also returns the divisor."""
    unit = float(max(np.median(corpus.importance), corpus.importance.max() / HEAVIEST))
    importance = corpus.importance / unit
    return corpus._replace(importance=importance if (importance != 1).any() else NO_VALUES), unit


def _likelihood(corpus: Corpus, model: Parameters, team: Team, errors: bool = True) -> Likelihood:
    sizes = model.observations.size, model.labels.size
    return Likelihood(corpus, *sizes, team, model.type == "memm", errors)


def _compact(model: Parameters) -> Parameters:
    log.info("* Compacting the model")
    smaller = model.compacted()
    log.info("    %8d observations removed", model.observations.size - smaller.observations.size)
    log.info("    %8d features removed", model.block_starts()[-1] - smaller.block_starts()[-1])
    return smaller
