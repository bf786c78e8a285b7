"""Which worker holds each part, and rebuilding the parts of a worker that is lost."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from wapyti.cluster.connection import Cluster, Future
from wapyti.cluster.tasks import Lost
from wapyti.errors import ClusterError, WapytiError
from wapyti.monitor import log

T = TypeVar("T")
ATTEMPTS = 4
RESTART_SECONDS = 5.0  # a lost worker's nanny usually starts another within this time


@dataclass
class Home:
    """A part's worker, its future there, and the calls that built it."""

    worker: str
    future: Future = None
    steps: list[tuple[Any, ...]] = field(default_factory=list)


class Placement:
    """Starts with a part per worker. Work is tied to the part's worker: moving one costs more."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.homes = [Home(worker) for worker in cluster.workers()]
        cluster.reserve([home.worker for home in self.homes])

    def build(self, home: Home, function: Callable[..., Any], *args: Any) -> None:
        """The part becomes function(part, *args), or at first function(*args)."""
        so_far = [home.future] if home.steps else []
        home.future = self.cluster.submit(home.worker, function, *so_far, *args, hold=True)
        home.steps.append((function, *args))

    def call(self, home: Home, function: Callable[..., Any], *args: Any) -> Future:
        """Start function(part, *args)."""
        return self.cluster.submit(home.worker, function, home.future, *args)

    def gather(self, futures: list[Future]) -> list[Any]:
        return self.cluster.gather(futures, [home.worker for home in self.homes])

    def surviving(self, work: Callable[[], T], restore: Callable[[], object] = int) -> T:
        """work(). After a loss: rebuild parts, `restore` what they held, and try again."""
        for attempt in range(ATTEMPTS):
            try:
                if attempt:
                    self._rebuild(restore)
                return work()
            except Lost:
                pass
        raise ClusterError("workers keep dying or pausing; do they lack memory?")

    def _rebuild(self, restore: Callable[[], object]) -> None:
        log.warning("* A worker was lost; rebuilding its part")
        workers = self.cluster.workers(len({h.worker for h in self.homes}), RESTART_SECONDS)
        for home in self.homes:
            if home.worker not in workers:
                taken = [other.worker for other in self.homes]
                steps, home.steps, home.worker = home.steps, [], min(workers, key=taken.count)
                for step in steps:
                    self.build(home, *step)
        self.cluster.reserve([home.worker for home in self.homes])
        try:
            restore()
        except ClusterError:
            raise
        except WapytiError as error:  # only a ClusterError lets the last good model be saved
            raise ClusterError(f"cannot rebuild a lost part: {error}") from error
