"""Running a solver on an objective until something says to stop."""

import math
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import NamedTuple

import numpy as np

from wapyti.compiled.threads import Team
from wapyti.errors import ClusterError, OptionError
from wapyti.lattice.weights import Weights
from wapyti.limits import WEIGHT
from wapyti.monitor import Monitor, Progress
from wapyti.objectives.base import Objective
from wapyti.objectives.likelihood.objective import Likelihood
from wapyti.options import Options
from wapyti.solvers.base import Finished, Iterate, measure
from wapyti.solvers.state import State
from wapyti.solvers.stopping import Stopping


class Fit(NamedTuple):
    weights: Weights  # float64, without zeros
    history: list[Progress]
    failure: ClusterError | None  # what cut training short, after the last good weights


def fit(
    objective: Objective,
    start: Weights,
    options: Options,
    team: Team,
    monitor: Monitor,
    held_out: Likelihood | None = None,
    state: State | None = None,
) -> Fit:
    """`state` is brought up to date in place. Without one, the solver's memory is freed early."""
    state = state or State()
    solve: Callable[..., Iterator[Iterate | None]]
    solve = import_module(f"wapyti.solvers.{options.solver.module}").solve
    iterates = solve(objective, start.astype(np.float32), options, team, state)
    stopping = Stopping(options, state.facts.setdefault("history", []), bool(held_out))
    weights, failure, reason = start, None, None
    history: list[Progress] = []
    began = last = time.perf_counter()
    with monitor.counting("iteration", options.maxiter or None) as advance:
        try:
            while not reason:
                if iterate := next(iterates):
                    weights, active = iterate.weights, _count_active(iterate, options, team)
                    at = iterate.evaluation
                    errors = held_out.predict(weights).errors if held_out else at.errors
                    error, sequence_error = errors.percentages if errors else (None, None)
                    now = time.perf_counter()
                    figures = iterate.logged, active, error, sequence_error, now - last, now - began
                    history.append(Progress(len(history) + 1, *figures))
                    last = now
                    monitor.report(history[-1])
                    advance(1)
                    reason = stopping.reason(iterate.objective, error, at.recall)
                    if len(history) == options.maxiter:
                        reason = reason or f"reached the limit of {options.maxiter} iterations"
                if monitor.interrupted and history:  # never save a model that learnt nothing
                    reason = "asked to stop"
        except Finished as finished:
            reason = str(finished)
        except ClusterError as lost:
            if not history:
                raise
            reason, failure = "the cluster failed", lost
    monitor.stopped(reason)
    del iterates, stopping, state
    return Fit(weights.nonzero().astype(np.float64), history, failure)


def _count_active(iterate: Iterate, options: Options, team: Team) -> int:
    sizes = iterate.sizes or measure(iterate.weights, team)
    if not (math.isfinite(iterate.objective) and sizes.l1 < WEIGHT):  # the limit of model files
        raise OptionError(f"{options.algo} diverged; lower its step size or rescale the features")
    return sizes.active
