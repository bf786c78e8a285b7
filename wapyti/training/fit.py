"""Running a solver on an objective until something says to stop."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import seconds_compiling
from wapyti.compiled.threads import Team
from wapyti.errors import ClusterError, OptionError
from wapyti.lattice.weights import Weights, observation_of
from wapyti.limits import WEIGHT
from wapyti.monitor import Monitor, Progress, log
from wapyti.objectives.base import Objective
from wapyti.objectives.likelihood.objective import Likelihood
from wapyti.options import Options
from wapyti.solvers.base import Finished, Iterate, Sizes, measure, penalised
from wapyti.solvers.state import State, W
from wapyti.solvers.stopping import Stopping

HUGE, CUT_TO = 100.0, 20.0  # scores. A label that is 20 behind has a chance of 2e-9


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
    unit: float = 1.0,
) -> Fit:
    """`state` is brought up to date in place. Without one, the solver's memory is freed early.

    The loss to minimise is `unit` times the objective's.
    """
    state = state or State()
    rho1, rho2 = (min(rho / unit, WEIGHT) for rho in (options.rho1, options.rho2))
    options = replace(options, rho1=rho1, rho2=rho2)
    if options.solver.likelihood and len(start.keys):
        start = _within_reach(start, objective, options, team, state)
    solve: Callable[..., Iterator[Iterate | None]]
    solve = import_module(f"wapyti.solvers.{options.solver.module}").solve
    iterates = solve(objective, start.astype(np.float32), options, team, state)
    stopping = Stopping(options, state.facts.setdefault("history", []), bool(held_out))
    weights, failure, reason = start, None, None
    history: list[Progress] = []
    began = last = _clock()
    with monitor.counting("iteration", options.maxiter or None) as advance:
        try:
            while not reason:
                if iterate := next(iterates):
                    weights, sizes = iterate.weights, _sizes(iterate, options, team)
                    at = iterate.evaluation
                    found = held_out.predict(weights) if held_out else None
                    errors = found.errors if found else at.errors
                    error, sequence_error = errors.percentages if errors else (None, None)
                    now = _clock()
                    logged = None if iterate.logged is None else iterate.logged * unit
                    figures = logged, sizes.active, error, sequence_error, now - last, now - began
                    history.append(Progress(len(history) + 1, *figures))
                    last = now
                    monitor.measured(sizes.l2, found.labels if found else None)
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


def _clock() -> float:
    """It stands still while a kernel is being compiled, as on the first run."""
    return time.perf_counter() - seconds_compiling()


def _within_reach(
    start: Weights, objective: Objective, options: Options, team: Team, state: State
) -> Weights:
    """The start with its huge weights cut back, if that lowers the objective.

    A weight patched to -1e7 is millions of steps from the optimum, and its penalty dwarfs all
    progress, so the stopping rules would end training at once.
    """
    scales = objective.scales[observation_of(start.keys)] if len(objective.scales) else 1.0
    huge = np.abs(start.values) * scales > HUGE
    if huge.any() and len(state.keys):  # a resumed run goes on exactly as it would have
        huge &= ~np.isin(start.values, state.row(W).values)
    if not huge.any():
        return start
    cut = start._replace(
        values=np.where(huge, np.sign(start.values) * CUT_TO / scales, start.values)
    )
    rho2 = options.rho2 if "rho2" in options.solver.options else 0.0

    def value_at(weights: Weights) -> float:
        weights = weights.astype(np.float32)
        return penalised(weights, objective.evaluate(weights), options.rho1, rho2, team).objective

    if value_at(start) <= value_at(cut):
        return start
    log.info("    %d huge weights were cut back to start from", huge.sum())
    return cut


def _sizes(iterate: Iterate, options: Options, team: Team) -> Sizes:
    sizes = iterate.sizes or measure(iterate.weights, team)
    if not (math.isfinite(iterate.objective) and sizes.l1 < WEIGHT):  # the limit of model files
        raise OptionError(f"{options.algo} diverged; lower its step size or rescale the features")
    return sizes
