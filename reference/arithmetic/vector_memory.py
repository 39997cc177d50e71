"""Moving a vector to and from a C-ordered array, in compiled code. No bound is checked.

`start` is a place in `array.flat`. `compiling` watches this file.
"""

from typing import Any

from llvmlite import ir
from numba import types

from fpcheck.reference.arithmetic.rounding import inlined
from fpcheck.reference.arithmetic.vectors import LANES, VECTOR, in_every_lane, llvm_code

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_WORD, _LANE_NUMBER = ir.IntType(64), ir.IntType(32)


class _Call:
    """The LLVM arguments of a call that begins with an array and a start."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.types, self.values = (
            context,
            builder,
            signature.args,
            values,
        )
        self.first = builder.gep(self.data_of(0), [values[1]])

    def data_of(self, argument: int) -> Any:
        make_array = self.context.make_array(self.types[argument])
        return make_array(self.context, self.builder, self.values[argument]).data

    def address_of_run(self) -> Any:
        return self.builder.bitcast(self.first, _DOUBLES.as_pointer())

    def addresses_in_short_run(self) -> list[Any]:
        """The third argument is a width. The lanes past it stay at the first place."""
        builder, width = self.builder, self.values[2]
        places = [
            builder.select(builder.icmp_signed("<", lane, width), lane, width.type(0))
            for lane in map(width.type, range(LANES))
        ]
        return [builder.gep(self.first, [place]) for place in places]

    def addresses_at_offsets(self) -> list[Any]:
        """The third argument is an array of one offset for each lane."""
        builder, data = self.builder, self.data_of(2)
        offsets = [builder.load(builder.gep(data, [_WORD(lane)])) for lane in range(LANES)]
        return [builder.gep(self.first, [offset]) for offset in offsets]

    def read(self, addresses: list[Any]) -> Any:
        numbers = [self.builder.load(address) for address in addresses]
        vector = ir.VectorType(numbers[0].type, LANES)(ir.Undefined)
        for lane, number in enumerate(numbers):
            vector = self.builder.insert_element(vector, number, _LANE_NUMBER(lane))
        return vector

    def write(self, addresses: list[Any]) -> None:
        """The last argument is the vector. Where lanes share a place, the first one wins."""
        for lane in reversed(range(LANES)):
            number = self.builder.extract_element(self.values[-1], _LANE_NUMBER(lane))
            self.builder.store(number, addresses[lane])


def _cut(builder: Any, singles: Any, dropped_bits: Any) -> Any:
    """Clear the last bits of each float32, unless it is a NaN, which might turn into ∞."""
    mask = in_every_lane(builder, builder.shl(dropped_bits.type(-1), dropped_bits))
    cut = builder.bitcast(builder.and_(builder.bitcast(singles, mask.type), mask), singles.type)
    return builder.select(builder.fcmp_unordered("!=", singles, singles), singles, cut)


def _generator(emit: Any) -> Any:
    return lambda *arguments: emit(_Call(*arguments))


@llvm_code
def _load_full_run(_: Any, array: Any, start: Any) -> Any:
    def emit(call: _Call) -> Any:
        return call.builder.load(call.address_of_run(), align=8)

    return VECTOR(array, types.intp), _generator(emit)


@llvm_code
def _store_full_run(_: Any, array: Any, start: Any, vector: Any) -> Any:
    def emit(call: _Call) -> None:
        call.builder.store(call.values[-1], call.address_of_run(), align=8)

    return types.void(array, types.intp, VECTOR), _generator(emit)


@llvm_code
def _load_short_run(_: Any, array: Any, start: Any, width: Any) -> Any:
    signature = VECTOR(array, types.intp, types.intp)
    return signature, _generator(lambda call: call.read(call.addresses_in_short_run()))


@llvm_code
def _store_short_run(_: Any, array: Any, start: Any, width: Any, vector: Any) -> Any:
    signature = types.void(array, types.intp, types.intp, VECTOR)
    return signature, _generator(lambda call: call.write(call.addresses_in_short_run()))


@llvm_code
def gather(_: Any, array: Any, start: Any, offsets: Any, table: Any, dropped_bits: Any) -> Any:
    """`array.flat[start + offsets]` in float64.

    An unsigned number is looked up in the float32 table. A float32 loses its last `dropped_bits`.
    """

    def emit(call: _Call) -> Any:
        builder, addresses = call.builder, call.addresses_at_offsets()
        if array.dtype == types.float32:
            return builder.fpext(_cut(builder, call.read(addresses), call.values[4]), _DOUBLES)
        if array.dtype == types.float64:
            return call.read(addresses)
        places = [builder.zext(builder.load(address), _WORD) for address in addresses]
        entries = call.data_of(3)
        singles = call.read([builder.gep(entries, [place]) for place in places])
        return builder.fpext(singles, _DOUBLES)

    return VECTOR(array, types.intp, offsets, table, types.int32), _generator(emit)


@llvm_code
def scatter(_: Any, array: Any, start: Any, offsets: Any, vector: Any) -> Any:
    """Write to `array.flat[start + offsets]`."""
    signature = types.void(array, types.intp, offsets, VECTOR)
    return signature, _generator(lambda call: call.write(call.addresses_at_offsets()))


@inlined
def fill_offsets(offsets: Any, stride: int, width: int) -> None:
    """For `width` places that lie `stride` apart. The lanes past them repeat the first."""
    for lane in range(LANES):
        offsets[lane] = lane * stride if lane < width else 0


@inlined
def load_run(array: Any, start: int, width: int) -> Any:
    """Up to `width` neighbouring values. The lanes past them repeat the first."""
    return _load_full_run(array, start) if width >= LANES else _load_short_run(array, start, width)


@inlined
def store_run(array: Any, start: int, width: int, vector: Any) -> None:
    if width >= LANES:
        _store_full_run(array, start, vector)
    else:
        _store_short_run(array, start, width, vector)


@inlined
def load(panel: Any, row: int) -> Any:
    """A row of a *panel*, which is an array of shape (rows, LANES)."""
    return _load_full_run(panel, row * LANES)


@inlined
def store(panel: Any, row: int, vector: Any) -> None:
    _store_full_run(panel, row * LANES, vector)
