"""Work on a Dask cluster. Only `connection` and `tasks` import Dask."""

from typing import Any

Scheduler = Any  # an address, the path of a scheduler file, or a Client or cluster of Dask's
