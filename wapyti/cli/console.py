"""The log and progress bars on stderr, and the signals that stop training."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from wapyti.files import Path, compressor_of
from wapyti.monitor import Advance, Monitor, log

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
BAR_DELAY = 0.5  # seconds; quick steps show no bar


class Stopped(KeyboardInterrupt):
    """A signal, raised so that the stack unwinds and leaves no draft of an output behind."""

    def __init__(self, number: int) -> None:
        self.number = number


def _stop(number: int, _: Any) -> None:
    raise Stopped(number)


class Console(Monitor):
    def __init__(self, quiet: bool = False, bars: bool = True) -> None:
        super().__init__()
        self.bars = bars and not quiet and sys.stderr is not None and sys.stderr.isatty()
        logging.raiseExceptions = False  # a log that cannot be written must not cost the model
        log.handlers = [logging.StreamHandler()]
        log.setLevel(logging.WARNING if quiet else logging.INFO)
        log.propagate = False
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, _stop)

    def reading(self, path: Path) -> AbstractContextManager[Advance]:
        size = os.path.getsize(path) if os.path.isfile(path) and not compressor_of(path) else None
        return self._bar(total=size, unit="B", unit_scale=True)

    @contextmanager
    def counting(self, unit: str, total: int | None) -> Iterator[Advance]:
        for number in STOP_SIGNALS:
            signal.signal(number, self._interrupt)
        with self._bar(total=total, unit=f" {unit}s") as advance:
            yield advance

    def _interrupt(self, *_: Any) -> None:
        self.interrupted = True
        for number in STOP_SIGNALS:
            signal.signal(number, _stop)

    @contextmanager
    def _bar(self, **form: Any) -> Iterator[Advance]:
        if not self.bars:
            yield int
            return
        from tqdm import tqdm
        from tqdm.contrib.logging import logging_redirect_tqdm

        with logging_redirect_tqdm([log]), tqdm(leave=False, delay=BAR_DELAY, **form) as bar:
            yield bar.update
