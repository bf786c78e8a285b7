"""Every name of numba's that is not in its public interface, and the one use that is made of most.

numba's own driver optimises each helper and emits its machine code, then does both again in every
caller, and wraps the result for Python. Kernels need only its front end: Python in, LLVM's IR out.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from numba.core.callconv import error_models
from numba.core.cgutils import alloca_once as alloca_once
from numba.core.cgutils import alloca_once_value as alloca_once_value
from numba.core.cgutils import for_range as for_range
from numba.core.cgutils import for_range_slice as for_range_slice
from numba.core.cgutils import get_or_insert_function as get_or_insert_function
from numba.core.compiler import Flags, StateDict, run_frontend
from numba.core.compiler_lock import global_compiler_lock as global_compiler_lock
from numba.core.funcdesc import PythonFunctionDescriptor
from numba.core.lowering import Lower
from numba.core.registry import cpu_target
from numba.core.rewrites import rewrite_registry
from numba.core.ssa import reconstruct_ssa
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import PreLowerStripPhis, type_inference_stage
from numba.core.typing.templates import AttributeTemplate as AttributeTemplate


class Library:
    """Stands in for numba's code library, and only collects: a module, and those it calls into."""

    def __init__(self) -> None:
        self.callees: list[Any] = []

    def create_ir_module(self, name: str) -> Any:
        self.module = context().create_module(name)
        return self.module

    def add_ir_module(self, module: Any) -> None:
        pass

    def add_linking_library(self, library: Any) -> None:
        self.callees.append(library)

    def get_llvm_str(self) -> str:
        return str(self.module)


class Lowered(NamedTuple):
    signature: Any
    descriptor: Any
    library: Library

    @property
    def function(self) -> Any:
        return self.library.module.get_global(self.descriptor.llvm_func_name)

    def call(self, builder: Any, args: Any) -> tuple[Any, Any]:
        """Emit a call. Returns its status and its result."""
        callee, sig = context().declare_function(builder.module, self.descriptor), self.signature
        return context().call_conv.call_function(builder, callee, sig.return_type, sig.args, args)


@cache
def context() -> Any:
    """For code that counts no references, and lets a division by zero through as NumPy does."""
    base = cpu_target.target_context
    target = base.subtarget(enable_nrt=False, enable_boundscheck=False, error_model=None)
    target.error_model = error_models["numpy"](target.call_conv)
    target.post_lowering = lambda module, library: None  # it would link numba's run time
    base.refresh()
    return target


def lower(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Lowered:
    target, typing, library = context(), cpu_target.typing_context, Library()
    typing.refresh()
    state = StateDict(func_ir=run_frontend(function), typemap=None, calltypes=None)
    rewrite_registry.apply("before-inference", state)  # constant indices into tuples
    state.func_ir = reconstruct_ssa(state.func_ir)
    typemap, result, calls, _ = type_inference_stage(typing, target, state.func_ir, arguments, None)
    code = PreLowerStripPhis()._strip_phi_nodes(state.func_ir)
    descriptor = PythonFunctionDescriptor.from_specialized_function(
        code,
        typemap,
        result,
        calls,
        mangler=target.mangler,
        inline=False,
        noalias=False,
        abi_tags=(),
    )
    with ConfigStack().enter(Flags()), target.push_code_library(library):
        Lower(target, library, descriptor, code, metadata={}).lower()
    return Lowered(result(*arguments), descriptor, library)
