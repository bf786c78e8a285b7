"""A whole training job: from data and patterns to a model, with Wapiti's log."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from wapyti.algorithms import SOLVERS
from wapyti.choices import listed
from wapyti.cluster import Scheduler
from wapyti.errors import OptionError
from wapyti.features.patterns import Patterns
from wapyti.files import Path, check_output, name_of, open_output, read_bytes
from wapyti.model.parameters import Parameters
from wapyti.monitor import Monitor, log
from wapyti.options import Options
from wapyti.solvers.state import State, W
from wapyti.training.assembly import Run, Trained, assemble
from wapyti.training.data import (
    Plan,
    Source,
    drop_rare,
    make_plan,
    read_dataset,
    read_held_out,
    warn_of_kept_patterns,
)


class Job(NamedTuple):
    data: Source
    options: Options
    patterns: Patterns | None = None
    start: Parameters | None = None
    devel: Source | None = None
    rstate: Path | None = None
    sstate: Path | None = None
    cluster: Scheduler | None = None


def run(job: Job, monitor: Monitor) -> Trained:
    options = job.options
    for name, ability in ("rstate", "resumes"), ("sstate", "resumes"), ("cluster", "remote"):
        able = [algo for algo, solver in SOLVERS.items() if getattr(solver, ability)]
        if getattr(job, name) is not None and options.algo not in able:
            raise OptionError(f"{name} works with {listed(able)}, not {options.algo}")
    if options.clip and job.start is None and job.rstate is None:
        raise OptionError(
            "--clip keeps zero weights at zero, so it needs a model: give one with -m"
        )
    if job.sstate is not None:
        check_output(job.sstate)
    saved = None if job.rstate is None else read_bytes(job.rstate)
    plan = make_plan(job.patterns, job.start, options)
    warn_of_kept_patterns(job.patterns, job.start)
    if options.min_count > 1 and not plan.grow:
        log.warning("warning: --min-count has no effect: without -p, no observation is added")
    log.info("* Load training data")
    with _prepare(job, plan, monitor) as (prepared, n_sequences):
        model, summary, devel = prepared.model, {"train": n_sequences}, None
        if job.devel is not None:
            log.info("* Load development data")
            devel = read_held_out(job.devel, model, options, monitor)
            summary["devel"] = devel.n_sequences
        start, state = model.weights, None if job.sstate is None else State()
        if job.rstate is not None and saved is not None:
            from wapyti.solvers.state_file import parse_state

            state = parse_state(saved, name_of(job.rstate), options.algo, model)
            start = start if job.start else state.row(W).nonzero().astype(float)
        _log_summary(summary, model)
        log.info("* Train the model with %s", options.algo)
        return prepared.train(monitor, start, devel, state)


def save_state(job: Job, trained: Trained) -> None:
    """Comes after the model is safe, since that matters more."""
    if job.sstate is not None and trained.state:
        from wapyti.solvers.state_file import write_state

        with open_output(job.sstate) as file:
            write_state(trained.state[0], job.options.algo, trained.state[1], file)


@contextmanager
def _prepare(job: Job, plan: Plan, monitor: Monitor) -> Iterator[tuple[Run, int]]:
    """The run, and its number of sequences."""
    if job.cluster is not None:
        from wapyti.training.distributed import distribute  # imports Dask

        with distribute(job.cluster, job.data, plan, job.options) as prepared:
            yield prepared
        return
    data = drop_rare(read_dataset(job.data, plan, job.options, monitor), job.options.min_count)
    yield assemble(data, job.options), data.corpus.n_sequences


def _log_summary(counts: dict[str, int], model: Parameters) -> None:
    log.info("* Initialize the model")
    log.info("* Summary")
    sizes = {"labels": model.labels.size, "blocks": model.observations.size}
    for name, count in {**counts, **sizes, "features": model.block_starts()[-1]}.items():
        log.info("    nb %-9s %d", f"{name}:", count)
