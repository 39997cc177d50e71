"""Sums of up to four terms that lie on a tie of the output format, or just beside one."""

from typing import Literal

import numpy as np

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.matmuls import draws
from fpcheck.reference.matmuls.draws import Generator
from fpcheck.reference.matmuls.room import Room, Sizes

Region = Literal["middle", "underflow", "overflow"]  # of the output format's range


def tied_operands(
    rng: Generator, sizes: Sizes, room: Room, region: Region
) -> tuple[Floats, Floats]:
    """The rows of a hold the terms, and the columns of b differ in their signs alone.

    A term that no two factors can make is left out.
    """
    rows, terms, columns = sizes
    factors = room.factors
    addends = _addends(rng, rows, room, _lead_exponent(rng, room, region), region)[:, :terms]
    places = rng.permutation(terms)[: addends.shape[1]]

    # Each term's exponent is shared between its two factors, so that both are in range.
    _, exponents = np.frexp(np.abs(addends).max(axis=0))
    scales = np.ldexp(1.0, np.clip((exponents - 1) // 2, factors.emin, factors.emax))
    left_factors = addends / scales

    a = np.zeros((rows, terms))
    a[:, places] = np.where(factors.contains(left_factors), left_factors, 0.0)
    b = draws.signs(rng, (terms, columns))
    b[places] = np.outer(scales, draws.signs(rng, (columns,)))
    return a, b


def fused_ties(rng: Generator, sizes: Sizes, factors: Format) -> tuple[Floats, Floats]:
    """Sums x + h·(1 + ε)(1 - ε) in either order, where h is half a step of x.

    A true FMA sees that this is short of a tie. One that is made of wider operations does not.
    """
    rows, terms, columns = sizes
    bits = factors.mantissa_bits
    epsilon = 2.0**-bits
    first, second = np.sort(rng.permutation(terms)[:2])
    leads = np.ldexp(2.0**bits + rng.integers(2**bits, size=rows), 1)  # whose steps are 2
    is_lead_first = np.arange(rows) % 2 == 0

    a = np.zeros((rows, terms))
    a[:, first] = np.where(is_lead_first, leads, 1 + epsilon)
    a[:, second] = np.where(is_lead_first, 1 + epsilon, leads)
    b = draws.signs(rng, (terms, columns))
    is_first_short = np.arange(columns) % 2 == 1
    b[first] *= np.where(is_first_short, 1 - epsilon, 1.0)
    b[second] *= np.where(is_first_short, 1.0, 1 - epsilon)
    return factors.round(a.clip(max=factors.largest)), factors.round(b)


def _lead_exponent(rng: Generator, room: Room, region: Region) -> int:
    output, factors = room.output, room.factors
    if region == "overflow":
        return output.emax
    if region == "underflow":
        return output.emin - int(rng.integers(1, output.mantissa_bits + 1))
    # As high as it must be for the nudge to be a product of normal numbers.
    wanted = max(2 * factors.emin + room.sum_bits, 0)
    return max(min(wanted, 2 * factors.emax, output.emax - 1), output.emin)


def _addends(rng: Generator, rows: int, room: Room, exponent: int, region: Region) -> Floats:
    """For each row: a value of the output, half a step, a far smaller nudge, and a whole step.

    The whole step decides whether the tie has an even value below it or above it.
    """
    output = room.output
    step_exponent = max(exponent, output.emin) - output.mantissa_bits
    step = 2.0**step_exponent
    lead_bits = min(room.factors.mantissa_bits, exponent - step_exponent)
    lead = np.ldexp(2.0**lead_bits + rng.integers(2**lead_bits, size=rows), exponent - lead_bits)
    whole_step: Floats = np.zeros(rows)
    if lead_bits < exponent - step_exponent:  # the lead cannot hold the last bit itself
        whole_step = rng.choice([0.0, step], rows)
    elif region == "overflow":
        lead = np.where(rng.random(rows) < 0.75, output.largest, np.minimum(lead, output.largest))
    lead_is_short = region == "overflow" and lead_bits < output.mantissa_bits
    if lead_is_short and exponent + 1 < room.top_exponent:
        lead = np.full(rows, 2.0 ** (exponent + 1))
        whole_step = output.largest - lead

    half_step = step / 2 * draws.signs(rng, (rows,))
    nudge = _nudges(rng, rows, finest=exponent + 1 - room.sum_bits, coarsest=step_exponent - 2)
    addends = np.column_stack([lead, half_step, nudge, whole_step])
    return addends * draws.signs(rng, (rows, 1))


def _nudges(rng: Generator, rows: int, *, finest: int, coarsest: int) -> Floats:
    """0, or a power of two that a first rounding to fewer bits would lose."""
    finest = min(finest, coarsest)
    anywhere = rng.integers(finest, coarsest + 1, rows)
    exponents = np.where(rng.random(rows) < 0.5, finest, anywhere)
    return np.ldexp(rng.integers(-1, 2, rows).astype(np.float64), exponents)
