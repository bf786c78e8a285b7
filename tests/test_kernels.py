"""Calling a kernel, and the language that kernels are written in, with Python as the oracle."""

import ast
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wapyti
from wapyti.compiled.jit import helper, kernel
from wapyti.compiled.machine import CHECKED

PACKAGE = Path(wapyti.__file__).parent
INTERNALS = PACKAGE / "compiled" / "build" / "internals.py"
PUBLIC = {"numba", "numba.extending"}


class Scaled(NamedTuple):
    values: np.ndarray
    factor: float


@kernel
def total(scaled, negate):
    result = 0.0
    for x in scaled.values:
        result += x * scaled.factor
    return -result if negate else result, len(scaled.values), negate


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32, np.int64, np.uint8, bool])
@pytest.mark.parametrize("factor", [2, 0.5, np.float32(0.5), np.int64(2)])
def test_each_type_gets_its_own_code(dtype, factor):
    values = pickle.loads(pickle.dumps(np.array([1, 0, 1], dtype)))
    result = total(Scaled(values, factor), np.True_)
    assert result == (-2 * factor, 3, True) and list(map(type, result)) == [float, int, bool]


@pytest.mark.parametrize(
    "values", [np.ones(4)[::2], np.ones(2, ">f8"), np.array(["a"]), [1.0], np.array(1.0)]
)
def test_what_the_code_was_not_built_for_is_refused(values):
    total(Scaled(np.ones(2), 1.0), False)
    with pytest.raises(TypeError, match="total takes"):
        total(Scaled(values, 1.0), False)


def test_an_integer_that_does_not_fit_is_refused():
    with pytest.raises(OverflowError):
        total(Scaled(np.ones(2), 1 << 64), False)


def test_a_call_keeps_no_reference():
    scaled = Scaled(np.ones(2), 1.5)
    total(scaled, False)
    before = sys.getrefcount(scaled), sys.getrefcount(scaled.values)
    results = [total(scaled, False) for _ in range(100)]
    assert (sys.getrefcount(scaled), sys.getrefcount(scaled.values)) == before
    references = sys.getrefcount(results[0])
    assert references == 2


def test_threads_may_make_a_first_call_at_once():
    fresh = kernel(total.function)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: fresh(Scaled(np.ones(n, np.int16), 1.0), False), range(40))
    assert [result[0] for result in results] == list(range(40))


@helper
def weigh(row):
    result = 0
    for x in row:
        result = 3 * result + x
    return result


def walk(matrix, low, high, step):
    result = matrix.size + matrix.shape[1] * matrix.itemsize + len(matrix[low:high])
    for i in range(low, high, step):
        result = result * 2 + min(i, 3) - max(i, 4)
    for i in range(len(matrix)):
        result += weigh(matrix[i][low:high]) + weigh(matrix[i][low:]) + matrix[i, 1]
    return result


@given(st.integers(0, 7), st.integers(0, 7), st.sampled_from([1, 2, -1, -3]))
def test_loops_and_slices_are_pythons(low, high, step):
    matrix = np.arange(15).reshape(3, 5)
    assert kernel(walk)(matrix, low, high, step) == walk(matrix, low, high, step)


@helper
def corner(matrix, i, j):
    return matrix[i, j]


@pytest.mark.skipif(not CHECKED, reason="needs NUMBA_BOUNDSCHECK=1")
@pytest.mark.parametrize("index", [(2, 0), (0, 3), (-1, 0)])
def test_a_bad_index_is_caught(index):
    with pytest.raises(IndexError):
        kernel(lambda matrix, i, j: corner(matrix, i, j))(np.ones((2, 3)), *index)


def numba_imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "numba":
            yield from ((node.module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from ((x.name, "") for x in node.names if x.name.split(".")[0] == "numba")


@pytest.mark.parametrize(("module", "name"), list(numba_imports(INTERNALS)))
def test_numba_still_has_this_private_name(module, name):
    assert hasattr(import_module(module), name)


def test_numba_is_imported_only_to_build_and_privately_only_in_one_file():
    for path in PACKAGE.rglob("*.py"):
        modules = {module for module, _ in numba_imports(path)}
        assert path == INTERNALS or modules <= (PUBLIC if path.parent.name == "build" else set())
