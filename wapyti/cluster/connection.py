"""Talking to a Dask scheduler: quietly, with one-line errors, and never waiting for ever."""

import asyncio
import concurrent.futures
import json
import logging
import os
import pickle
import platform
import re
import time
import uuid
import warnings
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from wapyti.cluster import Scheduler
from wapyti.cluster.tasks import Lost, pace, pack, run_task, stay
from wapyti.errors import ClusterError, WapytiError
from wapyti.monitor import log

try:
    from distributed import Client, Future, KilledWorker, get_worker
    from distributed.deploy import Cluster as Manager
except ImportError:
    raise ClusterError("a cluster needs Dask: pip install 'dask[distributed]'") from None

CONNECT_SECONDS = 10.0  # to reach the scheduler, and for it to have a worker
START_SECONDS = 60.0  # for a worker that a batch script or a LocalCluster is starting
QUEUE_SECONDS = 3600.0  # for one that another cluster manager must get from a queue or a cloud
JOIN_SECONDS = 2.0  # after a worker that was waited for, for the next
ANSWER_SECONDS = 60.0  # a scheduler that is silent for this long is lost
POLL_SECONDS = 0.5
BATCH_SECONDS = 0.001  # Dask would hold each round's tasks for 10 ms here and 5 in the scheduler


class Cluster:
    """`patience` is the least time that a first worker is waited for."""

    def __init__(self, client: Client, patience: float) -> None:
        self._client, self._address, self._patience = client, client.scheduler.address, patience
        self._loop = client.loop.asyncio_loop
        self._stays: dict[str | None, Future] = {}
        self._paces: dict[str, float] = {}  # as they were before we came

    def workers(self, wanted: int = 1, seconds: float = 0.0) -> dict[str, int]:
        """Each worker's threads. Waits that long for `wanted` workers, and longer for the first."""
        began = time.monotonic()
        while len(found := self._running() or self._first_workers()) < wanted:
            if time.monotonic() - began > seconds:
                break
            time.sleep(0.1)
        self._check_versions(list(found))
        return dict(sorted(found.items()))

    def reserve(self, workers: list[str]) -> None:
        """Keep these workers, and only these, from being retired, and hurry their tasks."""
        self._stays = {worker: self._stays.get(worker) or self._stay(worker) for worker in workers}
        self._paces = self._pace(dict.fromkeys(workers, BATCH_SECONDS)) | self._paces

    def release(self) -> None:
        self._stays = {}
        if self._paces:
            self._pace(self._paces)

    def _stay(self, worker: str | None) -> Future:
        return self._submit(stay, workers=worker, pure=False)

    def _pace(self, seconds: dict[str, float]) -> dict[str, float]:
        with suppress(Exception):  # it only saves time
            if self._client.status == "running":
                return self._start(
                    lambda: self._client.scheduler.run_function(
                        function=pickle.dumps(pace), args=pickle.dumps((seconds,))
                    )
                ).result(2)["result"]
        return {}

    def _first_workers(self) -> dict[str, int]:
        self._stays[None] = self._stay(None)  # an adaptive cluster waits for a task
        manager = self._ask(
            lambda: self._client.scheduler.get_metadata(keys=["cluster-manager-info"], default={})
        ).get("type", "")
        managed = START_SECONDS if manager.endswith(".LocalCluster") else QUEUE_SECONDS
        patience = managed if manager else self._patience
        log.info("* Wait up to %d s for the cluster's first worker", patience)
        found: dict[str, int] = {}
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            time.sleep(0.1)
            before, found = found, self._running()
            if len(found) > len(before):
                deadline = time.monotonic() + JOIN_SECONDS
        if not found:
            raise ClusterError(
                f"the cluster at {self._address} has no running worker; start one with "
                f"`dask worker`, or give those that have paused more memory"
            )
        return found

    def submit(
        self, worker: str | None, function: Callable[..., Any], *args: Any, hold: bool = False
    ) -> Future:
        """Start function(*args) on that worker, or on any. Futures stand for their results.

        With `hold`, the result never leaves the worker. It is freed when its future is dropped.
        """
        items = [x if isinstance(x, Future) else pack(x) for x in (function, *args)]
        key = f"{getattr(function, '__name__', 'wapyti')}-{uuid.uuid4().hex}"
        return self._submit(run_task, hold, *items, key=key, workers=worker)

    def _submit(self, *args: Any, **how: Any) -> Future:
        try:
            return self._client.submit(*args, **how)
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
        return self._ask(lambda: self._client.scheduler.ncores_running())

    def _ask(self, request: Callable[[], Awaitable[Any]]) -> Any:
        with suppress(Exception):
            answer = self._start(request)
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

        # Python first: another one could crash on that function's byte code.
        python = re.compile(r"\d+\.\d+")
        self._compare(workers, platform.python_version, lambda x: f"Python {python.findall(x)[0]}")
        self._compare(workers, version, str)

    def _compare(
        self, workers: list[str], ask: Callable[[], str], name: Callable[[str], str]
    ) -> None:
        asking = self._start(
            lambda: self._client.run(ask, workers=workers, on_error="return", asynchronous=True)
        )
        try:
            answers = asking.result(ANSWER_SECONDS)
        except Exception as error:
            raise ClusterError(f"the workers do not answer: {_one_line(error)}") from error
        for worker, found in answers.items():
            if isinstance(found, OSError):  # it has just died, and its work will be missed
                continue
            has = name(found) if isinstance(found, str) else f"a fault ({_one_line(found)})"
            if has != name(ask()):
                raise ClusterError(
                    f"the worker {worker} has {has}, but this is {name(ask())}; "
                    f"install the same version everywhere"
                )

    def _start(self, request: Callable[[], Awaitable[Any]]) -> concurrent.futures.Future[Any]:
        """Run a request on the client's thread. Its own blocking calls have no time limit."""

        async def ask() -> Any:
            return await request()

        return asyncio.run_coroutine_threadsafe(ask(), self._loop)


@contextmanager
def connect(scheduler: Scheduler) -> Iterator[Cluster]:
    """A caller's own Client is left open, and as it was."""
    if not isinstance(scheduler, str | os.PathLike | Client | Manager):
        raise ClusterError(f"expected an address, a scheduler file or a Client, not {scheduler!r}")
    is_file = isinstance(scheduler, os.PathLike) or (
        isinstance(scheduler, str) and not re.search(r"://|:\d+$|^$", scheduler)
    )
    with _quiet(), ExitStack() as undo:
        if isinstance(client := scheduler, Client):
            if client.asynchronous or client.status != "running":
                raise ClusterError("the Client must be open, and not an asynchronous one")
        else:
            client = undo.enter_context(_open(_address_in(scheduler) if is_file else scheduler))
        undo.callback(setattr, client.scheduler_comm, "interval", client.scheduler_comm.interval)
        client.scheduler_comm.interval = BATCH_SECONDS
        cluster = Cluster(client, START_SECONDS if is_file else CONNECT_SECONDS)
        undo.callback(cluster.release)
        yield cluster


def _address_in(path: Any) -> str:
    """A batch script may have only just started the scheduler. Dask would wait for ever."""
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            return json.loads(Path(path).read_bytes())["address"]
        except (OSError, ValueError, LookupError, TypeError) as error:
            if time.monotonic() > deadline:
                cause = getattr(error, "strerror", "it holds no address")
                raise ClusterError(
                    f"{path}: cannot read the scheduler file: {cause}; "
                    f"an address would look like tcp://HOST:8786"
                ) from None
        time.sleep(0.1)


@contextmanager
def _open(address: str | Manager) -> Iterator[Client]:
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        cause = _one_line(error.__cause__ or error).rpartition("Error: ")[2]
        raise ClusterError(f"cannot reach a Dask scheduler at {address!r}: {cause}") from error
    try:
        yield client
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
