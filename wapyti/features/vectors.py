"""Users' feature vectors, dense or sparse, checked and turned into `Rows`."""

from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import NO_VALUES, Rows, starts_of
from wapyti.errors import DataError
from wapyti.limits import VALUE

MOST_FEATURES = (1 << 31) - 1
SparseVector = Mapping[int, float] | Iterable[int | tuple[int, float]]


class Collector:
    """Gathers vectors. `place` names the sequence and position of a vector from its number."""

    def __init__(self, place: Callable[[int], str]) -> None:
        self._place = place
        self._starts, self._ids, self._values = array("q", [0]), array("q"), array("d")

    def add(self, vector: Any) -> None:
        """A mapping, or indices and (index, value) pairs. A bare index has the value 1."""
        ids, values = self._ids, self._values
        try:
            for entry in vector.items() if hasattr(vector, "items") else vector:
                index, value = entry if isinstance(entry, (tuple, list)) else (entry, 1.0)
                ids.append(index)
                values.append(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise DataError(
                f"{self._place(len(self._starts) - 1)}: expected integer indices or "
                f"(index, value) pairs ({error})"
            ) from error
        self._starts.append(len(ids))

    def add_rows(self, starts: Array, ids: Array, values: Array) -> None:
        self._starts.frombytes((starts[1:].astype(np.int64) + len(self._ids)).tobytes())
        self._ids.frombytes(ids.astype(np.int64).tobytes())
        self._values.frombytes(values.astype(np.float64).tobytes())

    def finish(self, n_features: int) -> Rows:
        starts, ids, values = map(np.array, (self._starts, self._ids, self._values))
        for k in np.flatnonzero((ids < 0) | (ids >= n_features)):
            raise self.error_at(
                int(k), f"index {ids[k]} is out of range for n_features={n_features}"
            )
        for k in np.flatnonzero(~(np.abs(values) <= VALUE)):
            raise self.error_at(int(k), f"feature {ids[k]} is {values[k]}, not within +-{VALUE:g}")
        return Rows(starts, ids.astype(np.int32), NO_VALUES if (values == 1).all() else values)

    def error_at(self, entry: int, problem: str) -> DataError:
        vector = int(np.searchsorted(self._starts, entry, "right")) - 1
        return DataError(f"{self._place(vector)}: {problem}")


def place_of(bounds: Array, token: int, offset: int = 0) -> str:
    s = int(np.searchsorted(bounds, token, "right")) - 1
    return f"sequence {offset + s}, position {token - bounds[s]}"


def lengths_of(sequences: Sequence[Any]) -> list[int]:
    lengths = []
    for s, sequence in enumerate(sequences):
        try:
            lengths.append(sequence.shape[0] if hasattr(sequence, "tocsr") else len(sequence))
        except TypeError:
            raise DataError(f"sequence {s}: {type(sequence).__name__} has no length") from None
    return lengths


def read_vectors(
    sequences: Sequence[Any], n_features: int | None, offset: int = 0
) -> tuple[Array, Rows, int]:
    """The sequences' bounds, a row per token, and the number of features, found if not given."""
    bounds = starts_of(lengths_of(sequences))
    collector = Collector(lambda token: place_of(bounds, token, offset))
    for s, sequence in enumerate(sequences):
        if bounds[s] == bounds[s + 1]:
            continue
        if hasattr(sequence, "tocsr") or _is_dense(sequence):
            width = _add_matrix(collector, sequence, offset + s)
            n_features = width if n_features is None else n_features
            if width != n_features:
                raise DataError(
                    f"sequence {offset + s}, position 0: got {width} features, not {n_features}"
                )
        else:
            for vector in sequence:
                collector.add(vector)
    rows = collector.finish(MOST_FEATURES if n_features is None else n_features)
    return bounds, rows, int(rows.ids.max(initial=-1)) + 1 if n_features is None else n_features


def _is_dense(sequence: Any) -> bool:
    """Whether its rows hold plain numbers, and so are not sparse."""
    if hasattr(sequence, "__array__") and np.asarray(sequence).dtype != object:
        return True
    for row in sequence:
        if hasattr(row, "items") or not hasattr(row, "__len__"):
            return False
        for entry in row:
            return isinstance(entry, (Real, np.bool_))
    return False


def _add_matrix(collector: Collector, sequence: Any, s: int) -> int:
    """Returns its width."""
    if hasattr(sequence, "tocsr") and sequence.ndim == 2:
        sparse = sequence.tocsr()
        collector.add_rows(sparse.indptr, sparse.indices[: sparse.nnz], sparse.data[: sparse.nnz])
        return sparse.shape[1]
    try:
        matrix = np.asarray(sequence, np.float64)
    except (TypeError, ValueError):
        raise _row_error(sequence, s) from None
    if matrix.ndim != 2:
        raise DataError(f"sequence {s}: expected shape (tokens, features), not {matrix.shape}")
    tokens, ids = np.nonzero(matrix)
    collector.add_rows(
        np.searchsorted(tokens, np.arange(len(matrix) + 1)), ids, matrix[tokens, ids]
    )
    return matrix.shape[1]


def _row_error(sequence: Any, s: int) -> DataError:
    """Find the row that kept a sequence from being a matrix."""
    width = None
    for t, row in enumerate(sequence):
        try:
            width = len(row) if width is None else width
            if np.asarray(row, np.float64).shape != (width,):
                raise ValueError(f"expected {width} numbers, as at position 0")
        except (TypeError, ValueError) as error:
            return DataError(f"sequence {s}, position {t}: {error}")
    return DataError(f"sequence {s}: expected a matrix of numbers")
