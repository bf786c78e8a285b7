"""The processor that kernels are built for, and loading object code into this process."""

import ctypes
import os
from functools import cache
from typing import Any

import llvmlite.binding as llvm

CHECKED = os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")


@cache
def processor() -> tuple[str, str, str]:
    """LLVM's triple, name and features. numba's variables may ask for less than the host has."""
    triple, name = llvm.get_process_triple(), os.environ.get("NUMBA_CPU_NAME")
    wanted = os.environ.get("NUMBA_CPU_FEATURES")
    if name == "generic" and not wanted:
        return triple, name, ""
    try:
        own = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell, so only the architecture's baseline is safe
        return triple, "generic", ""
    if wanted is None and name is None:
        return triple, llvm.get_host_cpu_name(), own.flatten()
    lacking = [f"-{feature}" for feature, present in sorted(own.items()) if not present]
    return triple, name or llvm.get_host_cpu_name(), ",".join(filter(None, [wanted, *lacking]))


def vector_width() -> int:
    """The float32 in one of the processor's vectors. Any width runs anywhere, so tests set it."""
    if (chosen := os.environ.get("WAPYTI_VECTOR_WIDTH")) in ("4", "8", "16"):
        return int(chosen)
    has = {feature[1:]: feature[0] == "+" for feature in processor()[2].split(",") if feature}
    return 16 if has.get("avx512f") else 8 if has.get("avx") else 4


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, name, features = processor()
    target = llvm.Target.from_triple(triple)
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(name, features, 2, relocation, "jitdefault", jit=True)


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())


def load(code: bytes, entry: str, python_names: list[str]) -> int:
    """The address of a function in this object code, which uses those of CPython's symbols."""
    engine = _engine()
    for name in python_names:
        llvm.add_symbol(name, ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name)))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    return engine.get_function_address(entry)
