"""Users' feature vectors, dense or sparse, checked and turned into a matrix or `Rows`."""

from array import array
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from numbers import Real
from types import GeneratorType
from typing import Any

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import NO_VALUES, Rows, starts_of
from wapyti.errors import DataError
from wapyti.features.vector_readers import (
    DECLINED,
    dlib_bytes,
    dlib_class,
    read_dlib,
    read_entries,
    read_lists,
    read_matrix,
)
from wapyti.features.walker import CLASSES
from wapyti.limits import VALUE

MOST_FEATURES = (1 << 31) - 1
ENTRIES_AT_ONCE = 1 << 9  # more Python objects than this would wake the garbage collector
LEAST_DENSITY = 1 / 3  # with fewer values that are not 0, entries are quicker than a matrix
_PLAIN = {list, tuple, GeneratorType}


class Collector:
    """Gathers vectors. `place` names the sequence and position of a vector from its number."""

    def __init__(self, place: Callable[[int], str]) -> None:
        self._place = place
        self._starts, self._ids, self._values = array("q", [0]), array("q"), array("d")

    def extend(self, vectors: Iterable[Any]) -> None:
        """Each is a mapping, or indices and (index, value) pairs. A bare index has the value 1."""
        entries: list[Any] = []
        done, note_end = len(self._ids), self._starts.append
        for vector in vectors:
            try:
                entries.extend(vector if type(vector) in _PLAIN else _entries_of(vector))
            except (TypeError, ValueError, OverflowError) as error:
                self._convert(entries)  # an earlier fault comes first
                raise self.malformed(error) from error
            note_end(done + len(entries))
            if len(entries) > ENTRIES_AT_ONCE:
                self._convert(entries)
                done, entries = len(self._ids), []
        self._convert(entries)

    def _convert(self, entries: list[Any]) -> None:
        ids, values = self._ids, self._values
        room = _room(0, len(entries))
        if read_entries(id(entries), MOST_FEATURES, CLASSES, room) != DECLINED:
            ids.frombytes(room.ids.astype(np.int64).tobytes())
            values.frombytes(room.values.tobytes())
            return
        try:
            for entry in entries:
                if hasattr(entry, "second"):  # dlib's pair
                    entry = entry.first, entry.second
                index, value = entry if isinstance(entry, (tuple, list)) else (entry, 1.0)
                ids.append(index)
                values.append(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise self.malformed(error, bisect(self._starts, len(values)) - 1) from error

    def malformed(self, error: Exception, vector: int | None = None) -> DataError:
        """For that vector, or the next one."""
        vector = len(self._starts) - 1 if vector is None else vector
        expected = "expected integer indices or (index, value) pairs"
        return DataError(f"{self._place(vector)}: {expected} ({error})")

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
            raise self.error_at(int(k), _too_large(ids[k], values[k]))
        return Rows(starts, ids.astype(np.int32), NO_VALUES if (values == 1).all() else values)

    def error_at(self, entry: int, problem: str) -> DataError:
        vector = bisect(self._starts, entry) - 1
        return DataError(f"{self._place(vector)}: {problem}")


def _entries_of(vector: Any) -> Any:
    if hasattr(vector, "items"):
        return vector.items()
    if name := dlib_class(vector):  # by position, since the end of a loop costs a C++ exception
        items = map(vector.__getitem__, range(len(vector)))
        return enumerate(items) if name == "vector" else items
    return vector


def _room(n_rows: int, n: int) -> Rows:
    return Rows(np.zeros(n_rows + 1, np.int64), np.empty(n, np.int32), np.empty(n))


def _too_large(index: Any, value: Any) -> str:
    return f"feature {index} is {float(value)}, not within +-{VALUE:g}"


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


def read_short(sequence: Any, width: int, room: Rows) -> int:
    """Fill `room` as `read_vectors` would. Returns the number of tokens, or DECLINED."""
    kind = type(sequence)
    if kind is np.ndarray:
        if sequence.shape[1:] != (width,) or sequence.dtype.kind not in "biuf":
            return DECLINED
        return read_matrix(np.ascontiguousarray(sequence, float), room)
    if kind is list:
        return read_lists(id(sequence), width, CLASSES, room)
    if (name := dlib_class(sequence)) in ("vectors", "sparse_vectors"):
        return read_dlib(dlib_bytes(sequence), name != "vectors", width, room)
    return DECLINED


def read_vectors(
    sequences: Sequence[Any], n_features: int | None, offset: int = 0
) -> tuple[Array, Rows | Array, int]:
    """The sequences' bounds, a row per token, and the number of features, found if not given.

    The rows are a float matrix if all came dense and many of their values are not 0.
    """
    bounds, parts = starts_of(lengths_of(sequences)), []
    place = partial(place_of, bounds, offset=offset)
    for s, sequence in enumerate(sequences):
        if bounds[s] == bounds[s + 1]:
            continue
        parts.append(_from_dlib(sequence) if dlib_class(sequence) else sequence)
        if hasattr(sequence, "tocsr") or (not isinstance(parts[-1], Rows) and _is_dense(parts[-1])):
            parts[-1] = _matrix(parts[-1], offset + s)
            width = parts[-1].shape[1]
            n_features = width if n_features is None else n_features
            if width != n_features:
                raise DataError(
                    f"sequence {offset + s}, position 0: got {width} features, not {n_features}"
                )
    if n_features and parts and all(map(_is_matrix, parts)):
        if sum(map(np.count_nonzero, parts)) >= LEAST_DENSITY * bounds[-1] * n_features:
            return bounds, _stacked(parts, place), n_features
    collector = Collector(place)
    for part in parts:
        _collect(part, collector)
    rows = collector.finish(MOST_FEATURES if n_features is None else n_features)
    return bounds, rows, int(rows.ids.max(initial=-1)) + 1 if n_features is None else n_features


def _is_matrix(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype != object


def _from_dlib(sequence: Any) -> Any:
    """A matrix or `Rows`; or the sequence itself, if it is faulty."""
    if (name := dlib_class(sequence)) not in ("vectors", "sparse_vectors"):
        return sequence
    data, sparse = dlib_bytes(sequence), name != "vectors"
    width = MOST_FEATURES if sparse else len(sequence[0])
    room = _room(len(sequence), len(data) // 4)
    if read_dlib(data, sparse, width, room) == DECLINED:
        return sequence
    ids, values = room.ids[: room.starts[-1]].copy(), room.values[: room.starts[-1]].copy()
    return Rows(room.starts, ids, values) if sparse else values.reshape(len(sequence), width)


def _stacked(matrices: list[Array], place: Callable[[int], str]) -> Array:
    single = all(np.can_cast(matrix.dtype, np.float32) for matrix in matrices)
    dtype, shape = np.float32 if single else float, (sum(map(len, matrices)), matrices[0].shape[1])
    if len(matrices) == 1:
        whole = np.require(matrices[0], dtype, ["C", "ALIGNED"])
    else:
        whole = np.concatenate(matrices, out=np.empty(shape, dtype))
    if not -VALUE <= whole.min() <= whole.max() <= VALUE:
        token, index = np.argwhere(~(np.abs(whole) <= VALUE))[0]
        raise DataError(f"{place(token)}: {_too_large(index, whole[token, index])}")
    return whole


def _collect(part: Any, collector: Collector) -> None:
    if isinstance(part, Rows):
        collector.add_rows(*part)
    elif hasattr(part, "tocsr"):
        collector.add_rows(part.indptr, part.indices[: part.nnz], part.data[: part.nnz])
    elif _is_matrix(part):
        tokens, ids = np.nonzero(part)
        collector.add_rows(
            np.searchsorted(tokens, np.arange(len(part) + 1)), ids, part[tokens, ids]
        )
    else:
        collector.extend(part)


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


def _matrix(sequence: Any, s: int) -> Any:
    """An array of numbers, not copied if it is one, or a CSR matrix."""
    if hasattr(sequence, "tocsr") and sequence.ndim == 2:
        return sequence.tocsr()
    try:
        plain = isinstance(sequence, np.ndarray) and sequence.dtype.kind in "biuf"
        matrix = np.asarray(sequence, None if plain else np.float64)
    except (TypeError, ValueError, OverflowError):
        raise _row_error(sequence, s) from None
    if matrix.ndim != 2:
        raise DataError(f"sequence {s}: expected shape (tokens, features), not {matrix.shape}")
    return matrix


def _row_error(sequence: Any, s: int) -> DataError:
    """Find the row that kept a sequence from being a matrix."""
    width = None
    for t, row in enumerate(sequence):
        try:
            width = len(row) if width is None else width
            if np.asarray(row, np.float64).shape != (width,):
                raise ValueError(f"expected {width} numbers, as at position 0")
        except (TypeError, ValueError, OverflowError) as error:
            return DataError(f"sequence {s}, position {t}: {error}")
    return DataError(f"sequence {s}: expected a matrix of numbers")
