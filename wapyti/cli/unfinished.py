"""Training that SIGTERM, SIGHUP or a failed cluster cut short must not pass for finished."""

import shlex
import signal

import click

from wapyti.cli.console import Console
from wapyti.files import is_stream
from wapyti.kinds import MODEL, STATE, check_kind
from wapyti.model.storage import save_model
from wapyti.monitor import log
from wapyti.training.assembly import Trained
from wapyti.training.job import Job, save_state


def partial_of(path: str) -> str:
    return path if is_stream(path) else f"{path}.partial"


def check_partial(output: str | None, sstate: str | None = None) -> None:
    """Fail now, not when there is no time left, if another kind of file has such a name."""
    for path, kind in ((output, MODEL), (sstate, STATE)):
        if path is not None:
            check_kind(partial_of(path), kind)


def end_if_unfinished(
    trained: Trained, console: Console, output: str, job: Job | None = None
) -> None:
    """Save beside the outputs, and fail. Only `train` has a `job`."""
    if not (console.killed or trained.failure):
        return
    save_model(trained.model, path := partial_of(output))
    flags = ["-m", "THAT_MODEL" if path == output else path]
    if job and job.sstate is not None:
        save_state(job._replace(sstate=(state := partial_of(str(job.sstate)))), trained)
        flags += ["--rstate", state]
    command = "repeat the command" if job else "run train with the best setting, and"
    advice = f"the unfinished model is in {path}; to go on, {command} with {shlex.join(flags)}"
    if console.killed:
        log.error("wapyti: stopped by %s; %s", signal.Signals(console.killed).name, advice)
        raise click.exceptions.Exit(128 + console.killed)
    if trained.failure:
        raise type(trained.failure)(f"{trained.failure}; {advice}")
