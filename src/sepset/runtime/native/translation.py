"""From a kernel's Python to an object file.

Numba's own `njit` optimises and assembles every function, and then again inside each of its
callers. Here it only types and lowers them, and LLVM runs once, on the kernel with all that it
calls. That takes `numba.core`, which may change from release to release: see CONTRIBUTING.
"""

import copy
import inspect
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding as llvm
from numba import extending, types
from numba.core import codegen, compiler, cpu, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from sepset.runtime.kernels import Kernel
from sepset.runtime.native.entry import entry_module
from sepset.runtime.native.indexing import Lowering

# Sums may be reordered, so that they vectorise. Infinities and zeros stay exact.
_FAST_MATH = {"reassoc", "contract", "nsz"}

# Numba has its own copies of these, which only it could supply to a later process.
_IN_THE_C_LIBRARY = {"numba_ldexp": "ldexp", "numba_frexp": "frexp", "numba_lgamma": "lgamma"}


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lower(typed_passes.BaseNativeLowering):  # type: ignore[misc]
    _name = "sepset_lowering"
    lowering_class = Lowering


class _ForLoops(compiler.CompilerBase):  # type: ignore[misc]
    """Numba's passes, less those for closures, array expressions and counting references."""

    def define_pipelines(self) -> list[Any]:
        passes = PassManager("kernel")
        for each in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.DeadBranchPrune,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            _Lower,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(each)
        passes.finalize()
        return [passes]


class _Unoptimised(codegen.AOTCodeLibrary):  # type: ignore[misc]
    """Collects IR, and hands none of it to Numba's optimiser or its JIT."""

    def add_linking_library(self, library: Any) -> None:
        if library is not rtsys.library:  # which allocates arrays
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


def object_file(kernel: Kernel[..., Any], arguments: tuple[Any, ...], symbol: str) -> bytes:
    """Code that exports the entry point `symbol`, and imports only from Python and from C."""
    with global_compiler_lock:
        translated = _translated(kernel, tuple(map(numba.typeof, arguments)))
        library = _new_library(symbol)
        library.add_ir_module(entry_module(translated.target_context, translated, symbol))
        library.add_linking_library(translated.library)
        if library.has_dynamic_globals:
            raise TypeError(f"{symbol} holds an address, which another process could not use.")
        module, machine = library._final_module, library.codegen._tm
        _optimise(module, machine, symbol)
        for function in module.functions:
            if function.name in _IN_THE_C_LIBRARY:
                function.name = _IN_THE_C_LIBRARY[function.name]
            elif function.is_declaration and function.name.startswith(("numba_", "NRT_")):
                raise TypeError(f"{symbol} calls {function.name}, which needs Numba to be loaded.")
        file: bytes = machine.emit_object(module)
        return file


def _optimise(module: Any, machine: Any, symbol: str) -> None:
    options = llvm.create_pipeline_tuning_options(3)
    options.loop_vectorization = True
    options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    # Object files from different processes may use one name for different functions. Hiding the
    # names any earlier would make LLVM inline whatever is called once, however large.
    for each in (*module.functions, *module.global_variables):
        if not each.is_declaration and each.name != symbol:
            each.linkage = "internal"
    sweep = llvm.create_new_module_pass_manager()
    sweep.add_global_dead_code_eliminate_pass()
    sweep.run(module, passes)


@cache
def _translated(kernel: Kernel[..., Any], kinds: tuple[Any, ...]) -> Any:
    source: Any = kernel.interpreted
    scope = {"__name__": source.__module__}
    for name, each in kernel.borrowed.items():
        scope[name] = _stand_in(each) if isinstance(each, Kernel) else each
    twin = FunctionType(source.__code__, scope, source.__name__)
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt = False  # kernels make no arrays, so they need not count references to them
    flags.error_model = "numpy"
    flags.fastmath = cpu.FastMathOptions(_FAST_MATH)
    library = _new_library(source.__name__)
    contexts = _typing_context(), _target_context()
    translated = compiler.compile_extra(*contexts, twin, kinds, None, flags, {}, library, _ForLoops)
    if kernel.inline:
        library.get_function(translated.fndesc.mangled_name).add_function_attribute("alwaysinline")
    return translated


@cache
def _stand_in(kernel: Kernel[..., Any]) -> Callable[..., None]:
    """A function that Numba knows how to call, to take the kernel's place in its callers."""

    def stand_in() -> None: ...

    def typer(*given: Any) -> Any:
        kinds = tuple(map(types.unliteral, given))  # or each constant would compile it again
        if kernel.primitive:
            return kernel.primitive.signature(*kinds)
        return _translated(kernel, kinds).signature

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if kernel.primitive:
            return kernel.primitive.emit(context, builder, signature, arguments)
        translated = _translated(kernel, signature.args)
        context.add_linking_libs([translated.library])
        return context.call_internal(builder, translated.fndesc, signature, arguments)

    if kernel.primitive:
        kernel.primitive.prepare()
    stand_in.__name__ = kernel.interpreted.__name__
    typer.pysig = inspect.signature(kernel.interpreted)  # type: ignore[attr-defined]
    extending.type_callable(stand_in)(lambda _: typer)
    extending.lower_builtin(stand_in, types.VarArg(types.Any))(lower)
    return stand_in


@cache
def _typing_context() -> Any:
    """It remembers signatures. Numba would try every template again for each `+` and subscript."""
    context = copy.copy(cpu_target.typing_context)
    known: dict[tuple[Any, ...], Any] = {}
    resolve = context.resolve_function_type

    def remembered(function: Any, kinds: Any, named: Any) -> Any:
        if named or not all(isinstance(kind, types.Type) for kind in kinds):
            return resolve(function, kinds, named)  # a constant subscript comes as its value
        key = function, tuple(kinds)
        if known.get(key) is None:
            known[key] = resolve(function, kinds, named)
        return known[key]

    context.resolve_function_type = remembered
    return context


@cache
def _target_context() -> Any:
    """Numba's internal functions are not shared with a program's own, which count references."""
    return cpu_target.target_context.subtarget(cached_internal_func={})


def _new_library(name: str) -> Any:
    return _Unoptimised(cpu_target.target_context.codegen(), name)
