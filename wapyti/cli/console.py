"""The log and progress bars on stderr, and the signals that stop training."""

import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from wapyti.files import Path, compressor_of
from wapyti.monitor import Advance, Monitor, log

# Windows has SIGBREAK, from Ctrl-Break, in place of SIGHUP.
KILLS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]
ECHO = 1.0  # seconds in which more SIGTERMs and SIGHUPs count as one; `timeout` sends two
BAR_DELAY = 0.5  # seconds; quick steps show no bar


class Stopped(KeyboardInterrupt):
    """A signal, raised so that the stack unwinds and leaves no draft of an output behind."""

    def __init__(self, number: int) -> None:
        self.number = number


def _stop(number: int, _: Any) -> None:
    raise Stopped(number)


def _handle(handler: Callable[[int, Any], None], *more: int) -> None:
    for number in (*KILLS, *more):
        if number in more or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)


class Console(Monitor):
    def __init__(self, quiet: bool = False, bars: bool = True) -> None:
        super().__init__()
        self.bars = bars and not quiet and sys.stderr is not None and sys.stderr.isatty()
        logging.raiseExceptions = False  # a log that cannot be written must not cost the model
        log.handlers = [logging.StreamHandler()]
        log.setLevel(logging.WARNING if quiet else logging.INFO)
        log.propagate = False
        self.killed: int | None = None  # one of KILLS, if it interrupted the work
        self._last_signal: float | None = None
        _handle(_stop)

    def reading(self, path: Path) -> AbstractContextManager[Advance]:
        size = os.path.getsize(path) if os.path.isfile(path) and not compressor_of(path) else None
        return self._bar(total=size, unit="B", unit_scale=True)

    @contextmanager
    def counting(self, unit: str, total: int | None) -> Iterator[Advance]:
        _handle(self._interrupt, signal.SIGINT)
        try:
            with self._bar(total=total, unit=f" {unit}s") as advance:
                yield advance
        except KeyboardInterrupt as stop:  # from a loop that has nothing to save
            raise Stopped(getattr(stop, "number", self.killed or signal.SIGINT)) from None

    def _interrupt(self, number: int, _: Any) -> None:
        if self._last_signal is None:
            self._last_signal = time.monotonic()
        elif number == signal.SIGINT or time.monotonic() - self._last_signal > ECHO:
            raise Stopped(number)
        self.interrupted, self.killed = True, None if number == signal.SIGINT else number

    @contextmanager
    def _bar(self, **form: Any) -> Iterator[Advance]:
        if not self.bars:
            yield int
            return
        from tqdm import tqdm
        from tqdm.contrib.logging import logging_redirect_tqdm

        with logging_redirect_tqdm([log]), tqdm(leave=False, delay=BAR_DELAY, **form) as bar:
            yield bar.update
