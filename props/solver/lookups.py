"""Activation tables as circuits: a decision diagram for each bit of σ and σ′."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import z3

from fpcheck.props.solver.circuits import (
    Float,
    exponent_width,
    fields,
)
from fpcheck.props.solver.words import (
    Bit,
    any_of,
    as_word,
    bit,
    bottom,
    choose,
    padded,
    top,
)
from fpcheck.reference import Format, RoundedActivation

Diagram = Any  # a constant, or (place in the key, diagram if clear, diagram if set)


def diagram(keys: Sequence[Sequence[bool]], results: Sequence[bool], place: int = 0) -> Diagram:
    """A decision diagram that gives each key its result, and other keys anything."""
    if len(set(results)) == 1:
        return results[0]
    sides = [[k for k, key in enumerate(keys) if key[place] == side] for side in (False, True)]
    below = [
        diagram([keys[k] for k in side], [results[k] for k in side], place + 1)
        for side in sides
        if side
    ]
    return below[0] if below[0] == below[-1] else (place, *below)


def follow(diagrams: Sequence[Diagram], key: Sequence[Bit]) -> list[Bit]:
    """The diagrams as formulas in the bits of a key."""

    @cache
    def formula(node: Diagram) -> Bit:
        if isinstance(node, bool):
            return z3.BoolVal(node)
        return choose(key[node[0]], formula(node[2]), formula(node[1]))

    return [formula(it) for it in diagrams]


def _flattened(fmt: Format, value: float) -> tuple[bool, ...]:
    """The four flags, then the bits of the exponent and of the significand."""
    *flags, exponent, significand = fields(fmt, value)
    width = exponent_width(fmt)
    digits = f"{exponent % 2**width:0{width}b}{significand:0{fmt.mantissa_bits + 1}b}"
    return *map(bool, flags), *(digit == "1" for digit in digits)


@lru_cache(maxsize=32)
def tables(activation: RoundedActivation) -> list[list[Diagram]]:
    """For σ and for σ′, each bit of the result as a function of the input's sign and magnitude."""
    fmt = activation.format
    inputs = [*fmt.values().tolist(), *[-math.inf, math.inf] * fmt.has_infinity]
    inputs += [-0.0] * fmt.has_negative_zero
    keys = [_flattened(fmt, x)[3:] for x in inputs]
    return [
        [diagram(keys, column) for column in zip(*(_flattened(fmt, y) for y in table), strict=True)]
        for table in activation.value_and_derivative(inputs)
    ]


def look_up(fmt: Format, table: list[Diagram], a: Float) -> Float:
    magnitude = z3.Concat(a.exponent, padded(a.significand, fmt.mantissa_bits + 1))
    key = [a.negative, *(bit(magnitude, -1 - place) for place in range(magnitude.size()))]
    nan, infinite, zero, negative, *bits = follow(table, key)
    found, size = z3.Concat([as_word(it) for it in bits]), fmt.mantissa_bits + 1
    return Float(
        any_of(nan, a.nan),
        infinite,
        zero,
        negative,
        top(found, len(bits) - size),
        bottom(found, size),
    )
