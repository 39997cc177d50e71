"""Casts as people write them, sound and broken. None uses fpcheck. Most take float32."""

import ml_dtypes
import numpy as np

E4M3, E5M2, FP4 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn


def _top_half(bits):
    return (bits >> 16).astype(np.uint16).view(ml_dtypes.bfloat16)


def _keeping_nan(x, y):
    return np.where(np.isnan(x), np.nan, y.astype(np.float32)).astype(y.dtype)


def bfloat16_by_bits(x):
    """The usual trick, without its test for NaN."""
    bits = x.view(np.uint32)
    return _top_half(bits + 0x7FFF + ((bits >> 16) & 1))


def sound_bfloat16(x):
    return _keeping_nan(x, bfloat16_by_bits(x))


def truncated_bfloat16(x):
    return _keeping_nan(x, _top_half(x.view(np.uint32)))


def ties_away_bfloat16(x):
    return _keeping_nan(x, _top_half(x.view(np.uint32) + 0x8000))


def ties_inward_bfloat16(x):
    return _keeping_nan(x, _top_half(x.view(np.uint32) + 0x7FFF))


def flushing_bfloat16(x):
    return sound_bfloat16(np.where(np.abs(x) < 2.0**-126, x * 0, x))


def truncating_tail_bfloat16(x):
    """A vector loop of 8, and a scalar loop for the rest."""
    flat = x.ravel()
    whole = len(flat) - len(flat) % 8
    parts = [sound_bfloat16(flat[:whole]), truncated_bfloat16(flat[whole:])]
    return np.concatenate(parts).reshape(x.shape)


def truncating_when_large_bfloat16(x):
    return truncated_bfloat16(x) if x.size > 2**16 else sound_bfloat16(x)


def e4m3_through_float16(x):
    return x.astype(np.float16).astype(np.float32).astype(E4M3)


def e4m3_through_bfloat16(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float32).astype(E4M3)


def e4m3_without_sticky_bit(x):
    return truncated_bfloat16(x).astype(np.float32).astype(E4M3)


def saturating_e4m3(x):
    return np.clip(x, -448, 448).astype(E4M3)


def saturating_e5m2(x):
    return np.clip(x, -57344, 57344).astype(E5M2)


def e4m3_that_overflows_early(x):
    return np.where(np.abs(x) > 448, np.nan, x).astype(E4M3)


def fp4_with_swapped_nibbles(x):
    y = x.astype(FP4).ravel()
    pairs = len(y) // 2 * 2
    y[:pairs] = y[:pairs].reshape(-1, 2)[:, ::-1].ravel()
    return y.reshape(x.shape)


def mx(x, element=FP4, *, rule="floor", size=32, shift=0, clips=True, maximum=np.max, via=None):
    """An MX cast of whole blocks, with the results in float32."""
    info = ml_dtypes.finfo(element)
    largest, emax = float(info.max), int(np.log2(float(info.max)))
    blocks = x.astype(np.float64).reshape(-1, size)
    leaders = maximum(np.abs(blocks), axis=1, keepdims=True)
    exponents = {
        "floor": np.floor(np.log2(leaders)) - emax,
        "ceil": np.ceil(np.log2(leaders)) - emax,
        "rceil": np.ceil(np.log2(leaders / largest)),
        "even": np.floor(np.log2(leaders / (1 - 2.0 ** -(info.nmant + 2)))) - emax,
    }
    scales = 2 ** np.clip(exponents[rule] + shift, -127, 127)
    scaled = np.clip(blocks / scales, -largest, largest) if clips else blocks / scales
    if via is not None:
        scaled = scaled.astype(via).astype(np.float64)
    elements = scaled.astype(element).astype(np.float64)
    return (elements * scales).astype(np.float32).reshape(x.shape)


def fp4_with_float_scale(x):
    blocks = x.reshape(-1, 32)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / 6
    return ((blocks / scales).astype(FP4).astype(np.float32) * scales).reshape(x.shape)
