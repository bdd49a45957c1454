"""The entry point by which Python calls a compiled kernel, written as LLVM's IR.

In C it would be `PyObject *entry(PyObject *classes, PyObject *arguments)`. It walks through the
tuple of arguments, and returns NotImplemented at the first that is not of the class listed for it
or is an array of another type or layout. Then it runs the kernel without the GIL. Before those
classes comes the one to raise if the kernel fails.

Arrays are read through `PyArrayObject_fields` and `PyArray_Descr` of NumPy 2's `ndarraytypes.h`.
"""

import ctypes
import sys
from itertools import count
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

_BYTE, _INT, _SIZE = ir.IntType(8), ir.IntType(32), cgutils.intp_t
_POINTER = _BYTE.as_pointer()

_HEAD = {
    "counts": ir.ArrayType(_BYTE, object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p)),
    "class": _POINTER,
}
_ARRAY = _HEAD | {
    "data": _POINTER,
    "nd": _INT,
    "dimensions": _SIZE.as_pointer(),
    "strides": _SIZE.as_pointer(),
    "base": _POINTER,
    "descr": _POINTER,
    "flags": _INT,
}
_DTYPE = _HEAD | {
    "typeobj": _POINTER,
    "kind": _BYTE,
    "type": _BYTE,
    "byteorder": _BYTE,
    "former_flags": _BYTE,
    "type_num": _INT,
    "flags": ir.IntType(64),
    "elsize": _SIZE,
}
_C_ORDER, _F_ORDER, _WRITEABLE = 0x1, 0x2, 0x400
_SWAPPED = ord(">" if sys.byteorder == "little" else "<")


def entry_module(context: Any, translated: Any, symbol: str) -> Any:
    """A module whose function `symbol` calls the function that Numba has translated."""
    module = context.create_module(symbol)
    entry = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER, _POINTER]), symbol)
    # It is long and cheap. Optimising it would take longer than optimising most kernels.
    entry.attributes.add("noinline")
    entry.attributes.add("optnone")
    builder = ir.IRBuilder(entry.append_basic_block())
    python = context.get_python_api(builder)
    classes, arguments = entry.args
    signature = translated.signature
    if _holds_array(signature.return_type):
        raise TypeError(f"A kernel cannot return {signature.return_type}.")

    values = _Unpacking(context, builder, classes).items(arguments, signature.args)
    with builder.if_then(cgutils.is_not_null(builder, python.err_occurred())):  # a huge integer
        builder.ret(_POINTER(None))

    thread = python.save_thread()
    status, result = context.call_internal_no_propagate(
        builder, translated.fndesc, signature, values
    )
    python.restore_thread(thread)
    with builder.if_then(status.is_error):
        # Not by its C name, to which Numba gives another meaning in LLVM's linker.
        python.err_set_string(python.tuple_getitem(classes, 0), f"The kernel {symbol} failed.")
        builder.ret(_POINTER(None))
    builder.ret(python.from_native_value(signature.return_type, result))
    return module


def _holds_array(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(map(_holds_array, kind))
    return isinstance(kind, types.Array)


class _Unpacking:
    """Writes the instructions that check Python's objects and take Numba's values from them."""

    def __init__(self, context: Any, builder: Any, classes: Any) -> None:
        self._context, self._builder, self._classes = context, builder, classes
        self._python = context.get_python_api(builder)
        self._places = count(1)
        self._mismatch = builder.append_basic_block()
        with builder.goto_block(self._mismatch):
            refusal = self._python.get_c_object("_Py_NotImplementedStruct")
            self._python.incref(refusal)
            builder.ret(refusal)

    def items(self, given: Any, kinds: Any) -> list[Any]:
        self._require_class(given)
        self._require("==", self._python.tuple_size(given), len(kinds))
        return [
            self._value(self._python.tuple_getitem(given, at), kind)
            for at, kind in enumerate(kinds)
        ]

    def _value(self, given: Any, kind: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            return self._context.make_tuple(self._builder, kind, self.items(given, kind))
        self._require_class(given)
        if isinstance(kind, types.Array) and isinstance(kind.dtype, types.Number | types.Boolean):
            return self._array(given, kind)
        if kind == types.none:
            return self._context.get_dummy_value()
        if not isinstance(kind, types.Integer | types.Float | types.Boolean):
            raise TypeError(f"A kernel cannot take {kind}.")
        return self._python.to_native_value(kind, given).value

    def _array(self, given: Any, kind: Any) -> Any:
        builder, dtype = self._builder, as_dtype(kind.dtype)
        descr = self._field(given, _ARRAY, "descr")
        self._require("==", self._field(descr, _DTYPE, "kind"), ord(dtype.kind))
        self._require("==", self._field(descr, _DTYPE, "elsize"), dtype.itemsize)
        self._require("!=", self._field(descr, _DTYPE, "byteorder"), _SWAPPED)
        self._require("==", self._field(given, _ARRAY, "nd"), kind.ndim)
        order = {"C": _C_ORDER, "F": _F_ORDER, "A": 0}[kind.layout]
        flags = builder.and_(self._field(given, _ARRAY, "flags"), _INT(order | _WRITEABLE))
        self._require("==", flags, order | _WRITEABLE * kind.mutable)

        def along_axes(name: str) -> list[Any]:
            first = self._field(given, _ARRAY, name)
            return [builder.load(builder.gep(first, [_INT(axis)])) for axis in range(kind.ndim)]

        array = self._context.make_array(kind)(self._context, builder)
        data = builder.bitcast(self._field(given, _ARRAY, "data"), array.data.type)
        shape, strides = along_axes("dimensions"), along_axes("strides")
        return populate_array(array, data, shape, strides, dtype.itemsize, None)._getvalue()

    def _require_class(self, given: Any) -> None:
        listed = self._python.tuple_getitem(self._classes, next(self._places))
        self._require("==", self._field(given, _HEAD, "class"), listed)

    def _require(self, relation: str, found: Any, wanted: Any) -> None:
        wanted = found.type(wanted) if isinstance(wanted, int) else wanted
        onward = self._builder.append_basic_block()
        holds = self._builder.icmp_unsigned(relation, found, wanted)
        self._builder.cbranch(holds, onward, self._mismatch)
        self._builder.position_at_end(onward)

    def _field(self, address: Any, fields: dict[str, Any], name: str) -> Any:
        layout = ir.LiteralStructType(fields.values())
        record = self._builder.bitcast(address, layout.as_pointer())
        place = self._builder.gep(record, [_INT(0), _INT(list(fields).index(name))])
        return self._builder.load(place)
