"""A vector of float64 *lanes* for compiled code, which stays in the processor's registers.

numba vectorises only a plain loop over memory. A fused step is many short loops with a few running
values, and is three times as quick when those never leave the registers.

Each operation takes vectors or single floats, and repeats a float in every lane where they are
mixed. +, -, *, <, > and != work as on floats. `compiling` watches this file.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, element: Any) -> None:
        super().__init__(name)
        self.element = element


VECTOR = _Lanes("float64 lanes", ir.DoubleType())
_MASK = _Lanes("Boolean lanes", ir.IntType(1))
register_model(_Lanes)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(kind.element, LANES))
)


def _is_vector(value: Any) -> bool:
    return isinstance(value.type, ir.VectorType)


def in_every_lane(builder: Any, value: Any) -> Any:
    if _is_vector(value):
        return value
    vector = ir.VectorType(value.type, LANES)(ir.Undefined)
    first = builder.insert_element(vector, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, vector, ir.VectorType(ir.IntType(32), LANES)(None))


def _operation(emit: Callable[..., Any], *, compares: bool = False) -> Any:
    """A name for compiled code to call, from `emit(builder, *operands)`, which writes its LLVM."""

    def typed(_: Any, *operands: Any) -> Any:
        has_lanes = any(isinstance(operand, _Lanes) for operand in operands)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = cgutils.unpack_tuple(builder, arguments[0])
            if has_lanes:
                values = [in_every_lane(builder, value) for value in values]
            return emit(builder, *values)

        result = types.float64
        if has_lanes:
            result = _MASK if compares else VECTOR
        return result(types.StarArgTuple.from_types(operands)), generate

    return intrinsic(typed)


def _llvm_function(name: str) -> Any:
    def emit(builder: Any, *operands: Any) -> Any:
        kind = operands[0].type
        suffix = f"v{LANES}f64" if _is_vector(operands[0]) else "f64"
        signature = ir.FunctionType(kind, [kind] * len(operands))
        function = cgutils.get_or_insert_function(
            builder.module, signature, f"llvm.{name}.{suffix}"
        )
        return builder.call(function, operands)

    return _operation(emit)


def _on_bits(change: Callable[..., Any]) -> Any:
    """An operation from `change(builder, word, bits)`, where `word(n)` is a constant like bits."""

    def emit(builder: Any, x: Any) -> Any:
        word = ir.VectorType(ir.IntType(64), LANES) if _is_vector(x) else ir.IntType(64)
        return builder.bitcast(change(builder, word, builder.bitcast(x, word)), x.type)

    return _operation(emit)


def _define_operator(symbol: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    operation = _operation(emit, compares=compares)

    def choose(x, y):  # type: ignore[no-untyped-def]  # numba compares it with the lambda's
        if VECTOR in (x, y):
            return lambda x, y: operation(x, y)

    overload(symbol)(choose)


_define_operator(operator.add, lambda builder, x, y: builder.fadd(x, y))
_define_operator(operator.sub, lambda builder, x, y: builder.fsub(x, y))
_define_operator(operator.mul, lambda builder, x, y: builder.fmul(x, y))
_define_operator(operator.lt, lambda builder, x, y: builder.fcmp_ordered("<", x, y), compares=True)
_define_operator(operator.gt, lambda builder, x, y: builder.fcmp_ordered(">", x, y), compares=True)
_define_operator(
    operator.ne, lambda builder, x, y: builder.fcmp_unordered("!=", x, y), compares=True
)

magnitude = _llvm_function("fabs")
copysign = _llvm_function("copysign")
trunc = _llvm_function("trunc")
floor = _llvm_function("floor")
ceil = _llvm_function("ceil")
rint = _llvm_function("rint")
fma = _llvm_function("fma")
where = _operation(lambda builder, condition, x, y: builder.select(condition, x, y))
# Each of these gives y if either is NaN, as the processor's own instruction does.
greater = _operation(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
lesser = _operation(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))
# The power of two at or below |x|, which is the exponent field alone.
binade = _on_bits(lambda builder, word, bits: builder.and_(bits, word(0x7FF << 52)))
# 1/x of a power of two, by negating its exponent. That is much quicker than a division.
reciprocal = _on_bits(lambda builder, word, bits: builder.sub(word(0x7FE << 52), bits))
next_toward_zero = _on_bits(lambda builder, word, bits: builder.sub(bits, word(1)))
with_last_bit = _on_bits(lambda builder, word, bits: builder.or_(bits, word(1)))


def llvm_code(typed: Callable[..., Any]) -> Any:
    """Make a name for compiled code to call, as `numba.extending.intrinsic` does."""
    return intrinsic(typed)


@llvm_code
def repeat(_: Any, x: Any) -> Any:
    """A float in every lane."""
    return VECTOR(types.float64), lambda _, builder, __, values: in_every_lane(builder, values[0])


@llvm_code
def any_lane(_: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(LANES)
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], word), word(0))

    return types.boolean(mask), generate
