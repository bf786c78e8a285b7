"""Moving real-valued attributes that most tokens have into a matrix, as the tokens come."""

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import NO_VALUES, Rows, empty_rows, stack_rows, value_of
from wapyti.lattice.dense_rows import DenseRows

LOT = 1 << 16  # entries. The first lot that has dense columns settles which they are
FEWEST_COLUMNS = 4
LEAST_SHARE = 1 / 4  # of the tokens, at which a column is not 0


class RowStore:
    """Collects each token's entries, and its mentions: the ids of those and of its zeros.

    With `dense`, both may end as DenseRows. The matrix of the mentions is then of bool.
    """

    def __init__(self, dense: bool) -> None:
        self._dense, self._columns = dense, np.empty(0, np.int32)
        self._used, self._named = _Pile(np.float32), _Pile(np.bool_)
        self._waiting, self._has_zeros = 0, False

    def add(self, used: Rows, named: Rows) -> None:
        if len(named.ids) == len(used.ids):
            named = used._replace(values=NO_VALUES)
        self._has_zeros |= named.ids is not used.ids
        self._used.lot.append(used)
        self._named.lot.append(named)
        self._waiting += len(named.ids)
        if self._dense and self._waiting >= LOT:
            self._file_lot()

    def finish(self) -> tuple[Rows, Rows]:
        """The entries and the mentions."""
        self._file_lot()
        used = self._used.finish(self._columns)
        if self._has_zeros or len(self._columns):
            return used, self._named.finish(self._columns)
        return used, used._replace(values=NO_VALUES)

    def _file_lot(self) -> None:
        lot = self._used.lot
        if self._dense and self._waiting >= LOT and not len(self._columns):
            if any(len(rows.values) for rows in lot):
                self._columns = _dense_columns(stack_rows(lot))
        self._used.file_lot(self._columns)
        self._named.file_lot(self._columns)
        self._waiting = 0


class _Pile:
    def __init__(self, dtype: type) -> None:
        self.lot: list[Rows] = []
        self._parts: list[Rows] = []
        self._dtype, self._matrix = np.dtype(dtype), bytearray()  # it grows without a second copy

    def file_lot(self, columns: Array) -> None:
        lot, self.lot = self.lot, []
        if not (lot and len(columns)):
            self._parts += lot
            return
        if not self._matrix:  # earlier tokens keep their entries
            n_earlier = sum(len(part.starts) - 1 for part in self._parts)
            self._matrix = bytearray(n_earlier * len(columns) * self._dtype.itemsize)
        rows, matrix = _split(stack_rows(lot), columns)
        self._parts.append(rows)
        self._matrix += matrix.astype(self._dtype, copy=False).tobytes()

    def finish(self, columns: Array) -> Rows:
        rows, self._parts = stack_rows(self._parts or [empty_rows(0)]), []
        if not len(columns):
            return rows
        matrix = np.frombuffer(self._matrix, self._dtype).reshape(-1, len(columns))
        return DenseRows(*rows, matrix, columns)  # type: ignore[return-value]


def _dense_columns(rows: Rows) -> Array:
    """Attributes whose values are all 1 do better in bundles."""
    counts = np.bincount(rows.ids)
    real = np.bincount(rows.ids, rows.values != 1) > 0
    columns = np.flatnonzero(real & (counts >= LEAST_SHARE * (len(rows.starts) - 1)))
    return columns[: len(columns) * (len(columns) >= FEWEST_COLUMNS)].astype(np.int32)


def _split(rows: Rows, columns: Array) -> tuple[Rows, Array]:
    """The other entries, and float32 [tokens, columns]."""
    places = np.full(columns[-1] + 1, -1, np.int32)
    places[columns] = np.arange(len(columns))
    matrix = np.zeros((len(rows.starts) - 1, len(columns)), np.float32)
    rest = Rows(np.zeros_like(rows.starts), np.empty_like(rows.ids), np.empty(len(rows.ids)))
    n = _move(rows, places, matrix, rest)
    values = NO_VALUES if (rest.values[:n] == 1).all() else rest.values[:n].copy()
    return Rows(rest.starts, rest.ids[:n].copy(), values), matrix


@kernel
def _move(rows: Rows, places: Array, matrix: Array, rest: Rows) -> int:
    n = 0
    for t in range(len(matrix)):
        for k in range(rows.starts[t], rows.starts[t + 1]):
            if rows.ids[k] < len(places) and places[rows.ids[k]] >= 0:
                matrix[t, places[rows.ids[k]]] += value_of(rows, k)
            else:
                rest.ids[n], rest.values[n] = rows.ids[k], value_of(rows, k)
                n += 1
        rest.starts[t + 1] = n
    return n
