"""Indexing contiguous arrays in few instructions.

Numba's general code writes about 40 instructions for `a[i]` and 150 for `a[i:j]`. They would be
over half of a kernel's IR, all to be printed, parsed and optimised away again.
"""

from typing import Any

from numba import types
from numba.core import cgutils, lowering
from numba.np.arrayobj import load_item, store_item

_ZERO = cgutils.intp_t(0)


class Lowering(lowering.Lower):  # type: ignore[misc]
    """Takes over subscripts of integers and slices with no step. The meaning is NumPy's."""

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        kind, result = self.typeof(value.name), signature.return_type
        if (subscripts := self._subscripts(kind, index)) is None:
            return super().lower_getitem(resty, expr, value, index, signature)
        array = self.loadvar(value.name)
        address, lengths = self._locate(kind, array, subscripts)
        if lengths:
            found = self._view(kind, array, result, address, lengths)
        else:
            found = load_item(self.context, self.builder, kind, address)
        return self.context.cast(self.builder, found, result, resty)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        kind, item = self.typeof(target.name), self.typeof(value.name)
        subscripts = self._subscripts(kind, index)
        if not subscripts or sum(isinstance(k, types.Integer) for k, _ in subscripts) < kind.ndim:
            return super().lower_setitem(target, index, value, signature)
        address, _ = self._locate(kind, self.loadvar(target.name), subscripts)
        stored = self.context.cast(self.builder, self.loadvar(value.name), item, kind.dtype)
        return store_item(self.context, self.builder, kind, stored, address)

    def _subscripts(self, kind: Any, index: Any) -> list[tuple[Any, Any]] | None:
        """The type and value of each, if this is a plain case."""
        is_contiguous = isinstance(kind, types.Array) and kind.layout == "C"
        if not is_contiguous or self.context.enable_boundscheck:
            return None
        whole, given = self.typeof(index.name), self.loadvar(index.name)
        is_tuple = isinstance(whole, types.BaseTuple)
        kinds = list(whole) if is_tuple else [whole]
        if not all(isinstance(k, types.Integer) or k == types.slice2_type for k in kinds):
            return None
        values = cgutils.unpack_tuple(self.builder, given, len(kinds)) if is_tuple else [given]
        return list(zip(kinds, values, strict=True))

    def _locate(
        self, kind: Any, array: Any, subscripts: list[tuple[Any, Any]]
    ) -> tuple[Any, dict[int, Any]]:
        """The address of the first cell, and the length of each axis that is left."""
        builder, lengths, offset = self.builder, {}, _ZERO
        shape = cgutils.unpack_tuple(builder, self._field(kind, array, "shape"), kind.ndim)
        for axis, length in enumerate(shape):
            own, given = subscripts[axis] if axis < len(subscripts) else (None, None)
            if own is None:
                start, lengths[axis] = _ZERO, length
            elif isinstance(own, types.Integer):
                start = self.context.cast(builder, given, own, types.intp)
                start = self._from_the_end(start, length) if own.signed else start
            else:
                start = self._clipped(self._field(own, given, "start"), length)
                stop = self._clipped(self._field(own, given, "stop"), length)
                lengths[axis] = self._at_least_zero(builder.sub(stop, start))
            offset = builder.add(builder.mul(offset, length), start) if axis else start
        return builder.gep(self._field(kind, array, "data"), [offset]), lengths

    def _view(self, kind: Any, array: Any, to: Any, address: Any, lengths: dict[int, Any]) -> Any:
        builder, strides = self.builder, self._field(kind, array, "strides")
        cells = cgutils.intp_t(1)
        for length in lengths.values():
            cells = builder.mul(cells, length, flags=["nsw"])
        fields = {
            "nitems": cells,
            "itemsize": self._field(kind, array, "itemsize"),
            "data": address,
            "shape": cgutils.pack_array(builder, list(lengths.values())),
            "strides": cgutils.pack_array(
                builder, [builder.extract_value(strides, axis) for axis in lengths]
            ),
        }
        view = self.context.get_constant_null(to)
        for name, field in fields.items():
            view = self.context.data_model_manager[to].set(builder, view, field, name)
        return view

    def _field(self, kind: Any, record: Any, name: str) -> Any:
        return self.context.data_model_manager[kind].get(self.builder, record, name)

    def _from_the_end(self, at: Any, length: Any) -> Any:
        is_negative = self.builder.icmp_signed("<", at, _ZERO)
        return self.builder.select(is_negative, self.builder.add(at, length), at)

    def _clipped(self, at: Any, length: Any) -> Any:
        at = self._at_least_zero(self._from_the_end(at, length))
        return self.builder.select(self.builder.icmp_signed("<", at, length), at, length)

    def _at_least_zero(self, number: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed("<", number, _ZERO), _ZERO, number)
