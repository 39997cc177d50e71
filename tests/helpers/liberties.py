"""Declarations that take the liberties a portable network allows, and operands that show them."""

import numpy as np

from fpcheck.reference import Arithmetic, Layer, get_format
from fpcheck.reference.accumulation.unit_table import UNITS
from fpcheck.reference.accumulation.units import named_arithmetic

FORMATS = ("float16", "bfloat16", "float32", "float64")
WIDE = {"float16": "float32", "bfloat16": "float32", "float32": "float64", "float64": None}


def plain_declarations(name):
    wide = WIDE[name]
    return [
        Arithmetic(),
        Arithmetic(order="right-to-left", fma=True, bias="first", flushes_subnormals=True),
        Arithmetic(order="pairwise", accumulator=wide, flushes_subnormals="inputs"),
        Arithmetic(order="lanes(2)", accumulator=wide, fma=True, bias="after-rounding"),
        Arithmetic(accumulator=wide, rounds_products=True, flushes_subnormals="outputs"),
    ]


def unit_declarations(name):
    """One model of each matrix unit that takes the format, by its first card and accumulator."""
    return {
        (unit.cards[0], unit.accumulator): named_arithmetic(
            unit.cards[0], get_format(name), accumulator=get_format(unit.accumulator)
        )
        for unit in UNITS
        if name in unit.formats
    }


def sharp_values(rng, fmt, shape, exponent):
    """Values near 2^exponent or well below it, with short or full mantissas, and many zeros."""
    bits = rng.choice([0, 1, 2, fmt.mantissa_bits], shape)
    mantissas = 1 + np.floor(rng.random(shape) * 2.0**bits) / 2.0**bits
    drops = rng.choice([0, 0, 1, 2, fmt.mantissa_bits, fmt.mantissa_bits + 1, 24, 26], shape)
    signs = rng.choice([-1, 0, 1], shape)
    return fmt.round(signs * np.ldexp(mantissas, min(exponent, fmt.emax) - drops)) + 0.0


def sharp_sums(rng, fmt, *, units=48, rows=12):
    """A layer and its inputs, whose sums lie near underflow, near 1 or near overflow."""
    inputs = int(rng.choice([1, 2, 3, 5, 18]))
    of_sums = int(rng.choice([fmt.emin, fmt.emin + 3, 0, fmt.emax - 1]))
    of_inputs = int(rng.choice([0, of_sums // 2, of_sums]))
    weights = sharp_values(rng, fmt, (units, inputs), of_sums - of_inputs)
    weights *= rng.random(weights.shape) < 3 / inputs
    layer = Layer.from_dense(weights + 0.0, sharp_values(rng, fmt, units, of_sums))
    return layer, sharp_values(rng, fmt, (rows, inputs), of_inputs)
