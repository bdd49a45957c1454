"""Linking an object file with LLVM, on any platform."""

from functools import cache
from typing import Any

from llvmlite import binding as llvm


def processor() -> object:
    features = sorted(llvm.get_host_cpu_features().items())
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def link(file: bytes, symbol: str) -> int:
    """The address of a function in an object file."""
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(file))
    engine.finalize_object()
    address: int = engine.get_function_address(symbol)
    return address


@cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine._owned = True  # never freed, since a thread may still be in a kernel when Python exits
    return engine
