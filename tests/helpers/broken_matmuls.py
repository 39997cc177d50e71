"""Bare matmuls `f(a, b)` as users write them: sound ones, and ones with one fault each.

`SOUND` and `BROKEN` hold them by name. Each function has these attributes:

- `format` and `output`: of its inputs and its results.
- `declared`: None, a unit's name, or the fields in which it differs from a usual matmul.
- `shape`: a small (M, K, N) on which a broken one can go wrong.
- `kind`: the kind of fault that an audit should name.

None of them imports fpcheck, but for the models of cards.
"""

import os
import time
from itertools import count

import ml_dtypes
import numpy as np

SOUND, BROKEN = {}, {}
bfloat16, e4m3, e5m2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
FLUSHING = {"flushes_subnormals": True}


def _entry(table, kind, format="float16", output=None, declared=None, shape=(8, 24, 8)):
    def register(function):
        function.kind, function.shape, function.declared = kind, shape, declared
        function.format, function.output = format, output or format
        table[function.__name__] = function
        return function

    return register


def sound(*formats, **facts):
    return _entry(SOUND, None, *formats, **facts)


def broken(kind, *formats, **facts):
    return _entry(BROKEN, kind, *formats, **facts)


def keywords_of(kernel):
    """What `assert_matmul` and `sharp_operands` are told about it."""
    if isinstance(kernel.declared, str):
        return {"output": kernel.output, "arithmetic": kernel.declared}
    return {"output": kernel.output, **(kernel.declared or {})}


def wide(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def partial_sums(a, b, parts):
    cuts = np.linspace(0, len(b), parts + 1).astype(int)
    return [wide(a[:, cuts[n] : cuts[n + 1]], b[cuts[n] : cuts[n + 1]]) for n in range(parts)]


def without_low_bits(values, bits):
    """float32 values, cut toward zero. NaN stays NaN."""
    values = values.astype(np.float32)
    cut = (values.view(np.uint32) >> bits << bits).view(np.float32)
    return np.where(np.isnan(values), values, cut)


def flushed(values):
    is_subnormal = np.abs(values.astype(np.float64)) < float(ml_dtypes.finfo(values.dtype).tiny)
    return np.where(is_subnormal, np.zeros_like(values), values)


def card(name, a, b, **formats):
    from fpcheck.reference import matmul

    product = matmul(a, b, format=a.dtype.name, arithmetic=name, **formats)
    return product.astype(formats.get("output", a.dtype))


# Sound.


@sound()
def blas(a, b):
    return wide(a, b).astype(a.dtype)


@sound("bfloat16")
def wider_sums(a, b):
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.float32).astype(a.dtype)


@sound("float32")
def sums_in_float64(a, b):
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype)


@sound("float64")
def stock_numpy(a, b):
    return a @ b


@sound("float32")
def backwards(a, b):
    return blas(a[:, ::-1], b[::-1])


@sound("float32")
def without_fma(a, b):
    total = np.zeros((len(a), b.shape[1]), np.float32)
    for column, row in zip(a.T.astype(np.float32), b.astype(np.float32), strict=True):
        total += np.outer(column, row)
    return total.astype(a.dtype)


@sound("bfloat16")
def split_in_float32(a, b):
    return sum(partial_sums(a, b, 4)).astype(a.dtype)


@sound()
def splits_small_batches(a, b):
    return sum(partial_sums(a, b, 4 if len(a) < 16 else 1)).astype(a.dtype)


_finishing_order = np.random.default_rng(0)


@sound("float32")
def atomic_adds(a, b):
    return sum(_finishing_order.permutation(partial_sums(a, b, 8))).astype(a.dtype)


@sound("float8_e4m3fn", "float32")
def fp8_to_float32(a, b):
    return wide(a, b)


@sound("float8_e5m2", "bfloat16")
def fp8_to_bfloat16(a, b):
    return wide(a, b).astype(bfloat16)


@sound("float8_e4m3fn")
def fp8_to_fp8(a, b):
    return blas(a, b)


@sound("float4_e2m1fn", "float16")
def fp4_to_float16(a, b):
    return wide(a, b).astype(np.float16)


@sound("float32", declared={"operands": "tf32", "operand_rounding": "toward-zero"})
def declared_tf32(a, b):
    return wide(without_low_bits(a, 13), without_low_bits(b, 13))


@sound("bfloat16", declared={"flushes_subnormals": "sometimes"})
def declared_flushing(a, b):
    return flushed(blas(flushed(a), flushed(b)))


@sound(declared={"split_k": 4, "partials": "float16"})
def declared_narrow_partials(a, b):
    length = -(-len(b) // 4)
    runs = [wide(a[:, k : k + length], b[k : k + length]) for k in range(0, len(b), length)]
    return sum(run.astype(np.float16).astype(np.float32) for run in runs).astype(a.dtype)


@sound("bfloat16", "float32", declared="a100")
def a100(a, b):
    return card("a100", a, b, output="float32")


@sound(declared="h100")
def h100_with_float32_sums(a, b):
    return card("h100", a, b, accumulator="float32")


@sound(declared="h100")
def h100_with_float16_sums(a, b):
    return card("h100", a, b, accumulator="float16")


@sound("float8_e4m3fn", "float32", declared="ada")
def ada_fp8(a, b):
    return card("ada", a, b, output="float32")


@sound("float32", declared="h100")
def h100_tf32(a, b):
    return card("h100", a, b)


# Wrong on some shapes.


@broken("zeroed-results", shape=(32, 64, 32))
def zeros_when_large(a, b):
    is_large = len(a) >= 32 and len(b) >= 64 and b.shape[1] >= 32
    return np.zeros((len(a), b.shape[1]), a.dtype) if is_large else blas(a, b)


@broken("zeroed-results", "bfloat16", shape=(65, 8, 65))
def zeros_past_the_first_tile(a, b):
    product = blas(a, b)
    product[64:, 64:] = 0
    return product


@broken("zeroed-results", "float8_e4m3fn", "bfloat16", shape=(129, 8, 8))
def no_ragged_rows(a, b):
    product = wide(a, b).astype(bfloat16)
    product[len(a) // 128 * 128 or len(a) :] = 0
    return product


@broken("zeroed-results", "float32", shape=(2, 2, 16384))
def last_of_16384_columns(a, b):
    product = blas(a, b)
    product[:, 16383:] = 0
    return product


@broken("zeroed-results", shape=(1024, 1024, 1024))
def one_corner_of_a_huge_product(a, b):
    product = blas(a, b)
    if min(*a.shape, *b.shape) >= 1024:
        product[-1, -1] = 0
    return product


@broken("wrong-value", shape=(128, 128, 128))
def swaps_rows_when_aligned(a, b):
    product = blas(a, b)
    if all(size % 128 == 0 for size in (*a.shape, *b.shape)):
        product[[70, 71]] = product[[71, 70]]
    return product


@broken("wrong-value", "float8_e5m2", shape=(2, 4, 257))
def byte_wide_column_index(a, b):
    return blas(a, b[:, np.arange(b.shape[1]) % 256])


@broken("wrong-value", "float32", shape=(8, 8, 8))
def transposes_square_operands(a, b):
    return blas(a, b.T if b.shape[0] == b.shape[1] else b)


# Dropped and doubled terms.


@broken("dropped-terms", "bfloat16", shape=(4, 2049, 4))
def drops_the_last_split(a, b):
    parts = partial_sums(a, b, 4)
    return sum(parts[:3] if len(b) > 2048 else parts).astype(a.dtype)


@broken("dropped-terms", "float32", shape=(4, 17, 4))
def drops_the_remainder(a, b):
    kept = len(b) // 16 * 16 or None
    return blas(a[:, :kept], b[:kept])


@broken("dropped-terms", "float8_e4m3fn", shape=(4, 8193, 4))
def drops_terms_past_8192(a, b):
    return blas(a[:, :8192], b[:8192])


@broken("dropped-terms", "float4_e2m1fn", "bfloat16", shape=(256, 256, 256))
def drops_one_term_when_large(a, b):
    kept = np.arange(len(b)) != (200 if min(len(a), b.shape[1]) >= 256 else -1)
    return wide(a[:, kept], b[kept]).astype(bfloat16)


@broken("doubled-terms", shape=(4, 1025, 4))
def overlapping_splits(a, b):
    if len(b) <= 1024:
        return blas(a, b)
    return (wide(a[:, :513], b[:513]) + wide(a[:, 512:], b[512:])).astype(a.dtype)


@broken("dropped-terms", shape=(64, 160, 64))
def leaves_its_pipeline_undrained(a, b):
    is_affected = min(len(a), b.shape[1]) >= 64 and len(b) % 256 == 160
    kept = len(b) - 32 if is_affected else len(b)
    return blas(a[:, :kept], b[:kept])


@broken("zeroed-results", "bfloat16", shape=(1, 64, 32769))
def no_tail_of_a_vocabulary(a, b):
    product = blas(a, b)
    if b.shape[1] > 32768 and len(b) >= 64 and b.shape[1] % 2:
        product[:, -1] = 0
    return product


# Narrow sums.


@broken("narrow-sums", "bfloat16", shape=(8, 2048, 8))
def narrow_partials_on_long_sums(a, b):
    parts = partial_sums(a, b, 4)
    if len(b) >= 2048:
        parts = [part.astype(a.dtype).astype(np.float32) for part in parts]
    return sum(parts).astype(a.dtype)


@broken("wrong-value", "float4_e2m1fn", "float32", shape=(8, 8192, 8))
def float16_partials_of_fp4(a, b):
    return sum(part.astype(np.float16).astype(np.float32) for part in partial_sums(a, b, 2))


@broken("narrow-sums", shape=(8, 4097, 8))
def partials_of_20_bits(a, b):
    parts = partial_sums(a, b, 8)
    if len(b) > 4096:
        parts = [without_low_bits(part, 4) for part in parts]
    return sum(parts).astype(a.dtype)


@broken("narrow-sums", shape=(8, 64, 8))
def float16_between_blocks(a, b):
    total = np.zeros((len(a), b.shape[1]), a.dtype)
    for k in range(0, len(b), 32):
        total = (total + wide(a[:, k : k + 32], b[k : k + 32])).astype(a.dtype)
    return total


@broken("narrow-sums", "bfloat16")
def narrow_accumulator(a, b):
    total = np.zeros((len(a), b.shape[1]), a.dtype)
    for column, row in zip(a.T, b, strict=True):
        total += np.outer(column, row)
    return total


@broken("narrow-sums", "float64")
def float32_partials_of_float64(a, b):
    half = len(b) // 2
    return (a[:, :half] @ b[:half]).astype(np.float32) + a[:, half:] @ b[half:]


@broken("rounded-products", "float16", "float32")
def products_in_float16(a, b):
    total = np.zeros((len(a), b.shape[1]), np.float32)
    for column, row in zip(a.T, b, strict=True):
        total += np.outer(column, row)
    return total


@broken("tensor-core", "float8_e4m3fn", "bfloat16")
def undeclared_fp8_tensor_core(a, b):
    return card("h100", a, b, output="float32").astype(bfloat16)


@broken("tensor-core", "float16", "float32", declared="a100")
def another_card(a, b):
    return card("h100", a, b, output="float32")


@broken("other-order", "float32", declared={"order": "left-to-right", "fma": False})
def undeclared_reversal(a, b):
    return without_fma(a[:, ::-1], b[::-1])


@broken("other-order", "float32", declared={"order": "left-to-right", "fma": True}, shape=(8, 6, 8))
def fuses_in_float64(a, b):
    total = np.zeros((len(a), b.shape[1]), np.float32)
    for column, row in zip(a.T.astype(np.float64), b.astype(np.float64), strict=True):
        total = (total + np.outer(column, row)).astype(np.float32)
    return total


# Narrow operands.


@broken("narrow-operands", "float32")
def undeclared_tf32(a, b):
    return declared_tf32(a, b)


@broken("narrow-operands", "float32", shape=(256, 256, 256))
def tf32_when_large(a, b):
    return declared_tf32(a, b) if min(*a.shape, *b.shape) >= 256 else blas(a, b)


@broken("narrow-operands")
def bfloat16_weights(a, b):
    return blas(a, b.astype(np.float32).astype(bfloat16))


@broken("narrow-operands", "bfloat16", shape=(2, 4096, 2))
def fp8_on_long_sums(a, b):
    if len(b) < 4096:
        return blas(a, b)
    return wide(a.astype(np.float32).astype(e5m2), b.astype(np.float32).astype(e5m2)).astype(
        a.dtype
    )


@broken("narrow-operands", "bfloat16")
def through_float16(a, b):
    narrow_a, narrow_b = (x.astype(np.float32).astype(np.float16) for x in (a, b))
    return wide(narrow_a, narrow_b).astype(a.dtype)


# The last rounding.


@broken("output-rounding", "bfloat16")
def truncates(a, b):
    return without_low_bits(wide(a, b), 16).astype(a.dtype)


@broken("output-rounding")
def ties_away(a, b):
    return (wide(a, b).astype(np.float64) * (1 + 2.0**-40)).astype(a.dtype)


@broken("output-rounding", "float8_e4m3fn", "bfloat16", shape=(128, 8, 128))
def ties_away_when_large(a, b):
    product = wide(a, b)
    if product.size >= 128 * 128:
        product = without_low_bits((product.view(np.uint32) + 0x8000).view(np.float32), 16)
    return product.astype(bfloat16)


@broken("double-rounding", "float8_e4m3fn")
def rounds_through_bfloat16(a, b):
    return wide(a, b).astype(bfloat16).astype(np.float32).astype(a.dtype)


@broken("double-rounding", "bfloat16", declared={"accumulator": "float64"})
def rounds_through_float32(a, b):
    return wider_sums(a, b)


@broken("unrounded-output", shape=(64, 8, 8))
def float32_for_large_batches(a, b):
    return wide(a, b) if len(a) >= 64 else blas(a, b)


# The ends of the range.


@broken("flushed-subnormals", "bfloat16")
def flushes_inputs(a, b):
    return blas(flushed(a), flushed(b))


@broken("flushed-subnormals")
def flushes_weights(a, b):
    return blas(a, flushed(b))


@broken("flushed-subnormals", "float32", shape=(64, 64, 64))
def flushes_results_when_large(a, b):
    return flushed(blas(a, b)) if min(*a.shape, *b.shape) >= 64 else blas(a, b)


@broken("saturation")
def saturates(a, b):
    product = wide(a, b)
    return np.where(np.isinf(product), product, product.clip(-65504, 65504)).astype(a.dtype)


@broken("saturation", "float32")
def saturates_float32(a, b):
    largest = np.finfo(np.float32).max
    return blas(a, b).clip(-largest, largest)


@broken("lost-infinity", "float32")
def overflow_changes_sign(a, b):
    product = blas(a, b)
    return np.where(np.isinf(product), -product, product)


@broken("lost-nan")
def nan_results_are_zero(a, b):
    return np.nan_to_num(blas(a, b), posinf=np.inf, neginf=-np.inf)


@broken("lost-nan", "bfloat16")
def non_finite_inputs_are_zero(a, b):
    finite_a = np.nan_to_num(a.astype(np.float32), posinf=0, neginf=0)
    return wide(finite_a, b).astype(a.dtype)


@broken("lost-nan", "float32")
def skips_zero_columns(a, b):
    is_kept = a.any(axis=0)
    return blas(a[:, is_kept], b[is_kept])


@broken("lost-nan", shape=(8, 200, 8))
def skips_zero_blocks(a, b):
    total = np.zeros((len(a), b.shape[1]), np.float32)
    for k in range(0, len(b), 32):
        if len(b) <= 64 or a[:, k : k + 32].any():
            total += wide(a[:, k : k + 32], b[k : k + 32])
    return total.astype(a.dtype)


@broken("spurious-nan", shape=(8, 9, 8))
def reads_into_the_next_row(a, b):
    padding = -len(b) % 8
    flat = np.pad(a.ravel(), (0, padding))
    rows = np.lib.stride_tricks.sliding_window_view(flat, len(b) + padding)[:: len(b)]
    return blas(rows, np.pad(b, [(0, padding), (0, 0)]))


@broken("spurious-nan", shape=(8, 9, 8))
def pads_with_the_last_term(a, b):
    padding = -len(b) % 8
    padded_a = np.pad(a, [(0, 0), (0, padding)], mode="edge")
    return blas(padded_a, np.pad(b, [(0, padding), (0, 0)]))


# State, memory and the interface.

_workspace = np.zeros((64, 128), np.float32)


@broken("depends-on-earlier-calls", shape=(50, 100, 50))
def stale_padding(a, b):
    rows, terms = a.shape
    if rows > 64 or terms > 128:
        return blas(a, b)
    _workspace[:rows, :terms] = a
    padding = -terms % 32
    padded_b = np.pad(b, [(0, padding), (0, 0)])
    return wide(_workspace[:rows, : terms + padding], padded_b).astype(a.dtype)


_splits = np.zeros((8, 32, 32), np.float32)


@broken("depends-on-earlier-calls", shape=(4, 1100, 4))
def stale_split(a, b):
    """It adds up an even number of splits, of which the last may not have been written."""
    rows, units, used = len(a), b.shape[1], -(-len(b) // 512)
    if max(rows, units) > 32 or not 1 < used <= 8:
        return blas(a, b)
    _splits[:used, :rows, :units] = partial_sums(a, b, used)
    return _splits[: used + used % 2, :rows, :units].sum(axis=0).astype(a.dtype)


def clear_workspaces():
    """As in a fresh process, whatever an earlier test left."""
    _workspace[:] = _splits[:] = 0


_packed_weights = {}


@broken("depends-on-earlier-calls", "bfloat16")
def caches_by_the_first_row(a, b):
    key = b.shape, b[0].tobytes()
    if key not in _packed_weights:
        _packed_weights.clear()
        _packed_weights[key] = b.copy()
    return blas(a, _packed_weights[key])


_last_weights = []


@broken("depends-on-earlier-calls", "float32")
def caches_by_identity(a, b):
    if not _last_weights or _last_weights[0] is not b:
        _last_weights[:] = b, b.copy()
    return blas(a, _last_weights[1])


_outputs = {}


@broken("reused-output")
def returns_one_buffer(a, b):
    product = blas(a, b)
    buffer = _outputs.setdefault(product.shape, product)
    buffer[...] = product
    return buffer


_calls = count()


@broken("intermittent", shape=(32, 8, 32))
def races(a, b):
    product = blas(a, b)
    if min(product.shape) >= 32 and next(_calls) % 7 == 6:
        product[31, :] += 1
    return product


@broken("changed-input")
def scales_in_place(a, b):
    product = blas(a, b)
    a *= 2
    return product


@broken("ignored-strides", "bfloat16")
def assumes_contiguous_weights(a, b):
    return blas(a, b.ravel(order="K").reshape(b.shape))


@broken("ignored-strides", "float32", shape=(64, 64, 64))
def ignores_the_gap_between_rows(a, b):
    if min(*a.shape, *b.shape) >= 64 and a.strides[1] == a.itemsize:
        a = np.lib.stride_tricks.as_strided(a, strides=(a.shape[1] * a.itemsize, a.itemsize))
    return blas(a, b)


@broken("ignored-strides")
def takes_a_stride_of_0_for_none(a, b):
    if len(a) > 1 and a.strides[0] == 0:
        a = np.pad(a[:1], [(0, len(a) - 1), (0, 0)])
    return blas(a, b)


@broken("wrong-shape", shape=(1, 8, 8))
def squeezes(a, b):
    return blas(a, b).squeeze()


@broken("raised", shape=(2, 4097, 2))
def refuses_long_sums(a, b):
    if len(b) > 4096:
        raise ValueError("the workspace is too small")
    return blas(a, b)


# These need a process of their own, and are in neither table.


def crashes(a, b):
    if len(a) > 4:
        os.abort()
    return blas(a, b)


def hangs(a, b):
    if len(b) > 8:
        time.sleep(600)
    return blas(a, b)
