"""Independent jobs, such as the folds of a cross-validation, on a cluster's workers."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from wapyti.cluster import Scheduler
from wapyti.cluster.connection import connect
from wapyti.cluster.tasks import Lost, relay
from wapyti.errors import ClusterError

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


def count_slots(scheduler: Scheduler) -> int:
    """How many jobs can run at once."""
    with connect(scheduler) as cluster:
        return sum(cluster.workers().values())


def map_on_cluster(
    scheduler: Scheduler,
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Iterable[Item],
) -> Iterator[Result]:
    """function(shared, item) for each item, in order. Each call gets its own copy of `shared`."""
    with connect(scheduler) as cluster:
        cluster.workers()  # refuses a cluster that cannot be used
        sent = cluster.submit(None, relay, shared)
        for future in [cluster.submit(None, function, sent, item) for item in items]:
            try:
                yield from cluster.gather([future])
            except Lost:  # Dask has already tried it on other workers
                raise ClusterError("workers keep dying; do they lack memory?") from None
