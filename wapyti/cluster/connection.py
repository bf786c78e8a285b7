"""Talking to a Dask scheduler: quietly, with one-line errors, and never waiting for ever."""

import asyncio
import concurrent.futures
import logging
import pickle
import time
import uuid
import warnings
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from wapyti import __version__
from wapyti.cluster.tasks import Lost, pack, run_task
from wapyti.errors import ClusterError, WapytiError

try:
    from distributed import Client, Future, KilledWorker, get_worker
except ImportError:
    raise ClusterError("a cluster needs Dask: pip install 'dask[distributed]'") from None

CONNECT_SECONDS = 10.0  # to reach the scheduler, and for it to have a worker
ANSWER_SECONDS = 60.0  # a scheduler that is silent for this long is lost
POLL_SECONDS = 0.5


class Cluster:
    def __init__(self, client: Client, address: str) -> None:
        self._client, self._address = client, address
        self._loop = client.loop.asyncio_loop

    def workers(self, wanted: int = 1, seconds: float = 0.0) -> dict[str, int]:
        """Each worker's threads. Waits that long for `wanted` workers, and longer for the first."""
        began = time.monotonic()
        while len(found := self._running()) < wanted:
            if time.monotonic() - began > (seconds if found else CONNECT_SECONDS):
                break
            time.sleep(0.1)
        if not found:
            raise ClusterError(
                f"the cluster at {self._address} has no running worker; start one with "
                f"`dask worker`, or give those that have paused more memory"
            )
        self._check_versions(list(found))
        return dict(sorted(found.items()))

    def submit(
        self, worker: str | None, function: Callable[..., Any], *args: Any, hold: bool = False
    ) -> Future:
        """Start function(*args) on that worker, or on any. Futures stand for their results.

        With `hold`, the result never leaves the worker. It is freed when its future is dropped.
        """
        items = [x if isinstance(x, Future) else pack(x) for x in (function, *args)]
        key = f"{getattr(function, '__name__', 'wapyti')}-{uuid.uuid4().hex}"
        try:
            return self._client.submit(run_task, hold, *items, key=key, workers=worker)
        except Exception:
            self._running()
            raise

    def gather(self, futures: Sequence[Future], needed: Collection[str] = ()) -> list[Any]:
        """The results. Raises Lost if one of the `needed` workers goes first."""
        answer = self._start(lambda: self._client.gather(futures, asynchronous=True))
        try:
            while not concurrent.futures.wait([answer], POLL_SECONDS).done:
                running = self._running()
                if not running.keys() >= set(needed):
                    raise Lost
                if not running:
                    self.workers()
            return [pickle.loads(result) for result in answer.result()]
        except (WapytiError, Lost):
            raise
        except (KilledWorker, concurrent.futures.CancelledError):
            self._running()
            raise Lost from None
        except Exception as error:
            self._running()
            raise ClusterError(f"a worker failed: {_one_line(error)}") from error
        finally:
            answer.cancel()

    def _running(self) -> dict[str, int]:
        """Workers that have paused for lack of memory are left out: they would never answer."""
        with suppress(Exception):
            answer = self._start(lambda: self._client.scheduler.ncores_running())
            deadline = time.monotonic() + ANSWER_SECONDS
            while self._client.status == "running" and time.monotonic() < deadline:
                if concurrent.futures.wait([answer], POLL_SECONDS).done:
                    return answer.result()
        raise ClusterError(f"lost the scheduler at {self._address}")

    def _check_versions(self, workers: list[str]) -> None:
        def version() -> str:  # a local function travels by value, so it runs without wapyti
            try:
                return "wapyti " + __import__("wapyti").__version__
            except ImportError:
                return "no wapyti"

        asking = self._start(
            lambda: self._client.run(version, workers=workers, on_error="return", asynchronous=True)
        )
        try:
            answers = asking.result(ANSWER_SECONDS)
        except Exception as error:
            raise ClusterError(f"the workers do not answer: {_one_line(error)}") from error
        for worker, found in answers.items():
            # One that has just died is dealt with when its work is missed.
            if found != f"wapyti {__version__}" and not isinstance(found, OSError):
                has = found if isinstance(found, str) else f"a fault ({_one_line(found)})"
                raise ClusterError(
                    f"the worker {worker} has {has}, but this is wapyti {__version__}; "
                    f"install the same version everywhere"
                )

    def _start(self, request: Callable[[], Awaitable[Any]]) -> concurrent.futures.Future[Any]:
        """Run a request on the client's thread. Its own blocking calls have no time limit."""

        async def ask() -> Any:
            return await request()

        return asyncio.run_coroutine_threadsafe(ask(), self._loop)


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    with _quiet():
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:
            cause = _one_line(error.__cause__ or error).rpartition("Error: ")[2]
            raise ClusterError(f"cannot reach a Dask scheduler at {address!r}: {cause}") from error
        client.scheduler_comm.interval = 0.001  # Dask would hold each round's tasks for 10 ms
        try:
            yield Cluster(client, address)
        finally:
            with suppress(Exception):
                client.close(timeout=2)


def own_threads() -> int:
    """In a task: the threads that its worker was started with."""
    return get_worker().state.nthreads


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs tracebacks for failures that we report in a line."""
    names = "distributed", "distributed.client", "tornado", "tornado.application", "asyncio"
    loggers = [logging.getLogger(name) for name in names]  # each may have its own handler
    before = [(logger.handlers, logger.propagate) for logger in loggers]
    for logger in loggers:
        logger.handlers, logger.propagate = [logging.NullHandler()], False
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed|dask|tornado|asyncio")
            yield
    finally:
        for logger, state in zip(loggers, before, strict=True):
            logger.handlers, logger.propagate = state


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__
