"""Elementary functions on float64 arrays, from + - * / alone, so that their error is known.

No library's exp or log is trusted. Each series below is cut off under 2^-55 of its sum, and is
summed in at most 40 steps without cancellation, which keeps it within 2^-46. Only `erfc` loses
more: 8 bits in 1 - erf, or up to 8 in the rounding of t². `ERROR` leaves room for both.
"""

import math
from functools import cache

import numpy as np
from flint import arb

from fpcheck.reference.activations.enclosures import ball, working_precision
from fpcheck.reference.arrays import Floats

ERROR = 2.0**-37  # relative
WAVE_ERROR = 2.0**-46  # absolute, of `sin` and `cos`; for `sin` also relative to |t|
EXP_REACH = 700.0
ERFC_REACH = 12.0

# ln 2 in two parts. The first has 32 bits, so its product with any exponent is exact.
_LN2 = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
_EXPM1 = [1 / math.factorial(k + 1) for k in range(14)]
_ATANH = [1 / (2 * k + 1) for k in range(12)]
_ERF = [2**k / math.prod(range(1, 2 * k + 2, 2)) for k in range(34)]
_SIN = [(-1) ** k / math.factorial(2 * k + 1) for k in range(12)]


def _horner(coefficients: list[float], t: Floats) -> Floats:
    total = np.full_like(t, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total *= t
        total += coefficient
    return total


def exp(t: Floats) -> Floats:
    """NaN beyond `EXP_REACH`."""
    exponent = np.rint(np.where(np.abs(t) <= EXP_REACH, t, np.nan) / math.log(2))
    rest = (t - exponent * _LN2[0]) - exponent * _LN2[1]
    return np.ldexp(1 + rest * _horner(_EXPM1, rest), np.nan_to_num(exponent).astype(np.int32))


def expm1(t: Floats) -> Floats:
    return np.where(np.abs(t) < 0.35, t * _horner(_EXPM1, t), exp(np.maximum(t, -64)) - 1)


def _log_of_ratio(t: Floats) -> Floats:
    """log((1 + t) / (1 - t)) for |t| < 0.2."""
    return 2 * t * _horner(_ATANH, t * t)


def log(t: Floats) -> Floats:
    """NaN unless 0 < t < ∞."""
    exponent = np.frexp(t * math.sqrt(0.5))[1]
    near_one = np.ldexp(np.where(t > 0, t, np.nan), -exponent)
    return np.asarray(exponent * math.log(2) + _log_of_ratio((near_one - 1) / (near_one + 1)))


def log1p(t: Floats) -> Floats:
    return np.where(np.abs(t) < 0.3, _log_of_ratio(t / (2 + t)), log(1 + t))


def sigmoid(t: Floats) -> Floats:
    return 1 / (1 + exp(-np.minimum(t, 64)))


def softplus(t: Floats) -> Floats:
    return np.maximum(t, 0) + log1p(exp(-np.abs(np.minimum(t, 64))))


def tanh(t: Floats) -> Floats:
    gain = expm1(2 * np.minimum(np.abs(t), 32))
    return np.copysign(gain / (gain + 2), t)


def _erf_and_erfc(size: Floats) -> tuple[Floats, Floats]:
    """For 0 ≤ size ≤ `ERFC_REACH`: a series of positive terms, and from 2 Laplace's fraction."""
    bell = exp(-size * size) / math.sqrt(math.pi)
    near = size < 2
    found = np.empty_like(size)  # erf where near, and erfc elsewhere
    found[near] = 2 * size[near] * _horner(_ERF, size[near] ** 2)
    far = size[~near]
    fraction = far
    for k in range(72, 0, -1):  # each step shrinks the error of those before it
        fraction = far + k / 2 / fraction
    found[~near] = 1 / fraction
    found *= bell
    return np.where(near, found, 1 - found), np.where(near, 1 - found, found)


def erf(t: Floats) -> Floats:
    return np.copysign(_erf_and_erfc(np.minimum(np.abs(t), 7))[0], t)


def erfc(t: Floats) -> Floats:
    """NaN above `ERFC_REACH`."""
    tail = _erf_and_erfc(np.where(t <= ERFC_REACH, np.abs(np.maximum(t, -7)), np.nan))[1]
    return np.where(t < 0, 2 - tail, tail)


def atan(t: Floats) -> Floats:
    t = np.clip(t, -(2.0**64), 2.0**64)
    for _ in range(3):  # halve the angle
        t = t / (1 + np.sqrt(1 + t * t))
    return 8 * t * _horner(_ATANH, -t * t)


@cache
def _turns_of_powers() -> tuple[np.ndarray[tuple[int], np.dtype[np.uint64]], Floats]:
    """The fraction of 2^(e-53)/2π for each exponent e ≥ 0: its first 64 bits, and the rest."""
    with working_precision(1400):
        scaled = int((ball(2) ** 1200 / (2 * arb.pi())).floor().unique_fmpz())
    # Each of these has 128 bits after the binary point.
    fixed_point = [scaled >> (1200 - 128 + 53 - exponent) for exponent in range(1025)]
    heads = np.array([(turns >> 64) % 2**64 for turns in fixed_point], dtype=np.uint64)
    tails = np.array([turns % 2**64 / 2**128 for turns in fixed_point])
    return heads, tails


def _wave(t: Floats, phase: float) -> Floats:
    """sin(t + 2π·phase). Whole turns drop out of a 64-bit product as it wraps around."""
    fraction, exponent = np.frexp(np.abs(t))
    heads, tails = (table[np.maximum(exponent, 0)] for table in _turns_of_powers())
    significand = np.ldexp(fraction, 53)
    wrapped = np.nan_to_num(significand, posinf=0).astype(np.uint64) * heads
    turns_if_large = wrapped / 2.0**64 + significand * tails
    turns = np.where(exponent > 0, turns_if_large, np.abs(t) / math.tau) * np.sign(t) + phase
    # Each half turn that is taken away flips the sign.
    half_turns = np.rint(2 * turns)
    sign = 1 - half_turns % 2 * 2
    angle = (turns - half_turns / 2) * math.tau
    return np.asarray(sign * angle * _horner(_SIN, angle * angle))


def sin(t: Floats) -> Floats:
    return _wave(t, 0.0)


def cos(t: Floats) -> Floats:
    return _wave(t, 0.25)
