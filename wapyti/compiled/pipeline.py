"""How kernels reach machine code, arranged so that a first run compiles quickly.

Left alone, numba optimises every helper and emits its machine code, then does both again in each
caller. Here helpers stay as LLVM IR, and a kernel is optimised once with all that it calls. Loops
are neither unrolled nor vectorised: they are short, and use explicit vectors already.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = "internal"  # so that unused arguments can go
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
        tuning.loop_interleaving = False
        passes = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes.getModulePassManager().run(self._final_module, passes)


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(compiler.Compiler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()


def register_helper(function: Callable[..., Any], inline: bool) -> None:
    """Let compiled code call `function`, with positional arguments."""
    compiled: dict[tuple[Any, ...], Any] = {}

    def compile_for(arguments: tuple[Any, ...]) -> Any:
        if arguments not in compiled:
            flags = compiler.Flags()
            flags.nrt, flags.error_model, flags.forceinline = False, "numpy", inline
            flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
            contexts = cpu_target.typing_context, cpu_target.target_context
            library = _HelperLibrary(contexts[1].codegen(), function.__name__)
            result = compiler.compile_extra(
                *contexts, function, arguments, None, flags, {}, library
            )
            if not inline:
                library.get_function(result.fndesc.llvm_func_name).add_function_attribute(
                    "noinline"
                )
            compiled[arguments] = result
        return compiled[arguments]

    class Template(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Any:
            return compile_for(tuple(map(types.unliteral, args))).signature

    infer_global(function, types.Function(Template))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        result = compile_for(sig.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, sig, args)
