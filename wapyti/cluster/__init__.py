"""Work on a Dask cluster. Only `connection` imports Dask."""
