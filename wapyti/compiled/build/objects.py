"""A kernel to object code: its entry, linking with all that it calls, and one optimisation."""

import gc
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types

from wapyti.compiled.build.arrays import I64, Array, make_array
from wapyti.compiled.build.functions import compile_function
from wapyti.compiled.build.internals import Lowered, context, global_compiler_lock
from wapyti.compiled.build.scalar import YIELD
from wapyti.compiled.machine import target_machine
from wapyti.compiled.signature import ARRAY, FLAG, INTEGER, NOTHING, REAL, TUPLE, Form, Signature

SCALARS = {INTEGER: types.int64, REAL: types.float64, FLAG: types.boolean, NOTHING: types.none}
# Whatever else a kernel called would be missing from a process that has not imported numba.
C_LIBRARY = {YIELD, "log", "exp", "pow", "sqrt", "log1p"}

_machine = cache(target_machine)


def build_object(
    function: Callable[..., Any], signature: Signature | None, name: str
) -> tuple[bytes, list[str]]:
    """Object code with the entry `name`, and the symbols of CPython's that it needs."""
    collecting = gc.isenabled()
    gc.disable()  # compiling makes many objects and little garbage
    try:
        with global_compiler_lock:
            return _emit(*_with_entry(function, signature, name), name)
    finally:
        if collecting:
            gc.enable()


def _with_entry(
    function: Callable[..., Any], signature: Signature | None, name: str
) -> tuple[Lowered, Any]:
    module = context().create_module(name)
    if signature is None:
        n = function.__code__.co_argcount
        entry = ir.Function(module, ir.FunctionType(I64, [I64] * n), name)
        builder = ir.IRBuilder(entry.append_basic_block())
        lowered = compile_function(function, (types.int64,) * n)
        builder.ret(lowered.call(builder, entry.args)[1])
        return lowered, module
    entry = ir.Function(module, ir.FunctionType(I64, [I64.as_pointer()] * 2), name)
    builder, (block, results) = ir.IRBuilder(entry.append_basic_block()), entry.args
    words = (builder.load(builder.gep(block, [I64(i)])) for i in range(1 << 16))
    forms = iter(signature)
    arguments = [_read(builder, forms, words) for _ in range(next(forms)[1])]
    lowered = compile_function(function, tuple(kind for kind, _ in arguments))
    status, value = lowered.call(builder, [value for _, value in arguments])
    n = _write(builder, lowered.signature.return_type, value, results)
    builder.ret(builder.select(status.is_error, I64(-1), I64(n)))
    return lowered, module


def _read(builder: Any, forms: Iterator[Form], words: Iterator[Any]) -> tuple[Any, Any]:
    """The type and the value of the next argument in the block."""
    kind, size, detail = next(forms)
    if kind == TUPLE:
        items = [_read(builder, forms, words) for _ in range(size)]
        own = types.BaseTuple.from_types([item for item, _ in items], detail)
        return own, context().make_tuple(builder, own, [value for _, value in items])
    word = next(words)
    if kind == ARRAY:
        own = Array(getattr(types, "boolean" if detail == "bool" else detail), size)
        data = builder.inttoptr(word, context().get_data_type(own.dtype).as_pointer())
        return own, make_array(builder, data, [next(words) for _ in range(size)])
    if kind == REAL:
        word = builder.bitcast(word, ir.DoubleType())
    elif kind == FLAG:
        word = builder.trunc(word, ir.IntType(1))
    return SCALARS[kind], context().get_dummy_value() if kind == NOTHING else word


def _write(builder: Any, kind: Any, value: Any, results: Any) -> int:
    """Store a kernel's results as `bridge` reads them, and return their number."""
    items = [] if kind == types.none else [(kind, value)]
    if isinstance(kind, types.BaseTuple):
        items = [(own, builder.extract_value(value, i)) for i, own in enumerate(kind)]
    for i, (own, item) in enumerate(items):
        if isinstance(own, types.Float):
            tag, bits = (
                REAL,
                builder.bitcast(context().cast(builder, item, own, types.float64), I64),
            )
        else:
            tag = FLAG if isinstance(own, types.Boolean) else INTEGER
            bits = context().cast(builder, item, own, types.int64)
        builder.store(I64(tag), builder.gep(results, [I64(2 * i)]))
        builder.store(bits, builder.gep(results, [I64(2 * i + 1)]))
    return len(items)


def _emit(lowered: Lowered, entry: Any, name: str) -> tuple[bytes, list[str]]:
    module, libraries = llvm.parse_assembly(str(entry)), [lowered.library]
    for library in libraries:  # it grows; numba's own libraries come linked already
        module.link_in(llvm.parse_assembly(_text(library)))
        libraries += [
            x for x in dict.fromkeys(getattr(library, "callees", ())) if x not in libraries
        ]
    for symbol in [*module.functions, *module.global_variables]:
        if not symbol.is_declaration and symbol.name != name:
            symbol.linkage = "internal"
    # Loops are short and use explicit vectors already, so unrolling would only cost time.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(_machine(), tuning)
    passes.getModulePassManager().run(module, passes)
    needed = [x.name for x in [*module.functions, *module.global_variables] if x.is_declaration]
    python_names = [x for x in needed if x.startswith(("Py", "_Py"))]
    for symbol in {x for x in needed if not x.startswith("llvm.")} - {*python_names, *C_LIBRARY}:
        raise TypeError(f"the kernel {name} needs {symbol}, which is part of numba's run time")
    return _machine().emit_object(module), python_names


@cache
def _text(library: Any) -> str:
    return library.get_llvm_str()
