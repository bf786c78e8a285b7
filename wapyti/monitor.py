"""How a long job tells its caller where it is, and learns that it should stop."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from wapyti.files import Path

log = logging.getLogger("wapyti")
Advance = Callable[[int], object]


class Progress(NamedTuple):
    """One training iteration. Errors are percentages, on the development set if there is one."""

    iteration: int
    objective: float | None  # None for solvers that do not follow one
    active: int  # weights that are not zero
    token_error: float | None  # None where errors were not counted
    sequence_error: float | None
    seconds: float
    total_seconds: float

    def __str__(self) -> str:
        value = "NA" if self.objective is None else f"{self.objective:<10.2f}"
        errors = "NA"
        if self.token_error is not None:
            errors = f"{self.token_error:5.2f}%/{self.sequence_error:5.2f}%"
        return (
            f"  [{self.iteration:4}] obj={value} act={self.active:<8} err={errors} "
            f"time={self.seconds:.2f}s/{self.total_seconds:.2f}s"
        )


class Monitor:
    """Shows nothing. The command line has a subclass that does."""

    def __init__(self, callback: Callable[[Progress], object] | None = None) -> None:
        self.callback = callback
        self.interrupted = False

    def reading(self, path: Path) -> AbstractContextManager[Advance]:
        """Around the reading of a file; what it gives is called with numbers of bytes."""
        return nullcontext(int)

    def counting(self, unit: str, total: int | None) -> AbstractContextManager[Advance]:
        """Around a loop that `interrupted` can end early without loss."""
        return nullcontext(int)

    def measured(self, squares: float, held_out: Any) -> None:
        """Before each report: |w|^2, and the labels found for the development set, or None."""

    def report(self, progress: Progress) -> None:
        log.info("%s", progress)
        if self.callback and self.callback(progress):
            self.interrupted = True

    def stopped(self, reason: str) -> None:
        log.info("    stopped: %s", reason)
