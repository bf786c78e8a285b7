"""A whole training job: from data and patterns to a model, with Wapiti's log."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from wapyti.compiled.threads import Team
from wapyti.errors import ClusterError, OptionError
from wapyti.features.patterns import Patterns
from wapyti.files import Path, check_output, name_of, open_output, read_bytes
from wapyti.model.parameters import Parameters
from wapyti.monitor import Monitor, Progress, log
from wapyti.objectives.base import Objective
from wapyti.objectives.likelihood.objective import Wants
from wapyti.options import RESUMABLE, Options
from wapyti.solvers.state import State, W
from wapyti.training.budget import check_memory
from wapyti.training.data import Plan, Source, drop_rare, make_plan, read_dataset, read_held_out
from wapyti.training.fit import fit, likelihood


class Job(NamedTuple):
    data: Source
    options: Options
    patterns: Patterns | None = None
    start: Parameters | None = None
    devel: Source | None = None
    rstate: Path | None = None
    sstate: Path | None = None
    cluster: str | None = None


class Prepared(NamedTuple):
    model: Parameters
    objective: Objective
    n_sequences: int


class Trained(NamedTuple):
    model: Parameters
    history: list[Progress]
    failure: ClusterError | None  # the model is then the last good one
    state: tuple[State, Parameters] | None  # if the job asks to save it, with the model it fits


def run(job: Job, monitor: Monitor) -> Trained:
    options, team = job.options, Team(job.options.nthread)
    for name in ("rstate", "sstate", "cluster"):
        if getattr(job, name) is not None and options.algo not in RESUMABLE:
            raise OptionError(f"{name} works with l-bfgs and rprop, not {options.algo}")
    if job.sstate is not None:
        check_output(job.sstate)
    saved = None if job.rstate is None else read_bytes(job.rstate)
    plan = make_plan(job.patterns, job.start, options)
    log.info("* Load training data")
    with _prepare(job, plan, team, monitor) as (model, objective, n_sequences):
        summary, held_out = {"train": n_sequences}, None
        if job.devel is not None:
            log.info("* Load development data")
            corpus = read_held_out(job.devel, model, options, monitor)
            summary["devel"], held_out = (
                corpus.n_sequences,
                likelihood(corpus, model, team, Wants.ERRORS),
            )
        start, state = model.weights, None if job.sstate is None else State()
        if job.rstate is not None and saved is not None:
            from wapyti.solvers.state_file import parse_state

            state = parse_state(saved, name_of(job.rstate), options.algo, model)
            start = start if job.start else state.row(W).nonzero().astype(float)
        _log_summary(summary, model)
        log.info("* Train the model with %s", options.algo)
        weights, history, failure = fit(objective, start, options, team, monitor, held_out, state)
    model = model._replace(weights=weights)
    final = compact(model) if options.compact else model
    return Trained(final, history, failure, (state, model) if state else None)


def save_state(job: Job, trained: Trained) -> None:
    """Comes after the model is safe, since that matters more."""
    if job.sstate is not None and trained.state:
        from wapyti.solvers.state_file import write_state

        with open_output(job.sstate) as file:
            write_state(trained.state[0], job.options.algo, trained.state[1], file)


def compact(model: Parameters) -> Parameters:
    log.info("* Compacting the model")
    smaller = model.compacted()
    log.info("    %8d observations removed", model.observations.size - smaller.observations.size)
    log.info("    %8d features removed", model.block_starts()[-1] - smaller.block_starts()[-1])
    return smaller


@contextmanager
def _prepare(job: Job, plan: Plan, team: Team, monitor: Monitor) -> Iterator[Prepared]:
    if job.cluster is not None:
        from wapyti.training.distributed import distribute  # imports Dask

        with distribute(job.cluster, job.data, plan, job.options) as prepared:
            yield Prepared(*prepared)
        return
    data = drop_rare(read_dataset(job.data, plan, job.options, monitor), job.options.min_count)
    check_memory(data, job.options, team.size)
    yield Prepared(data.model, likelihood(data.corpus, data.model, team), data.corpus.n_sequences)


def _log_summary(counts: dict[str, int], model: Parameters) -> None:
    log.info("* Initialize the model")
    log.info("* Summary")
    sizes = {"labels": model.labels.size, "blocks": model.observations.size}
    for name, count in {**counts, **sizes, "features": model.block_starts()[-1]}.items():
        log.info("    nb %-9s %d", f"{name}:", count)
