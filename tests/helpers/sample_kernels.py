"""Engines around a matrix product whose order is left open, as real ones are.

Each broken one has a fault that needs a real shape, or ∞ or NaN, to show.
"""

import time

import ml_dtypes
import numpy as np

KERNELS = []


class Kernel:
    formats = ("float16", "bfloat16", "float32")
    activations = ("relu", "tanh")
    arithmetic = {"accumulator": "float32", "order": "unspecified", "fma": "unspecified"}

    def matmul(self, a, b):
        """float32 (batch, terms) and (terms, units) to float32 (batch, units)."""
        return a @ b

    def transposed_matmul(self, a, b):
        return self.matmul(a, b)

    def store(self, sums):
        return self.format.round(sums)

    def activate(self, activation, pre):
        return activation.value(pre)

    def slope(self, activation, pre):
        return activation.derivative(pre)

    def pre_activations(self, network, x, layers):
        self.format, pre = network.format, []
        for layer in layers:
            values = self.activate(network.activation, pre[-1]) if pre else x
            sums = self.matmul(np.float32(values), np.float32(layer.dense().T))
            pre.append(self.store(sums + np.float32(layer.bias)))
        return pre

    def forward(self, network, x):
        return self.pre_activations(network, x, network.layers)[-1]

    def backward(self, network, x, upstream):
        hidden = self.pre_activations(network, x, network.layers[:-1])
        for layer in network.layers[::-1]:
            sums = self.transposed_matmul(np.float32(upstream), np.float32(layer.dense()))
            upstream = self.store(sums)
            if hidden:
                slopes = self.slope(network.activation, hidden.pop())
                upstream = self.format.round(upstream * slopes)
        return upstream


def broken(fmt, family, cause=None, least=None):
    """The first `family` to catch it, a pattern for the cause, and the `least` that shows it.

    That is the batch and then the widths. Without those two, the kernel need only be caught.
    """

    def register(engine):
        engine.broken_in, engine.family, engine.cause, engine.least = fmt, family, cause, least
        KERNELS.append(engine)
        return engine

    return register


def through(dtype, values):
    """float32 values, rounded to a narrower type and widened again."""
    return values.astype(dtype).astype(np.float32)


def splits(a, b, count):
    """The partial products of a @ b, with its sum cut into `count` parts."""
    return [a[:, part] @ b[part] for part in np.array_split(np.arange(len(b)), count)]


def flushed(values):
    return np.where(np.abs(values) < 2.0**-126, 0, values)


def tf32(values):
    return (values.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


ALL_ZERO = "no known fault fits, but every wrong result is 0"


# Right.


class SplitSums(Kernel):
    def matmul(self, a, b):
        return sum(splits(a, b, 4 if len(b) > 100 else 1)[::-1])


class Slow(Kernel):
    """As slow as a loop in Python."""

    def matmul(self, a, b):
        time.sleep(a.size * b.shape[1] * 1e-6)
        return a @ b


# All three sizes.


@broken("float16", "tiles", ALL_ZERO, (32, 64, 32))
class ZerosWhenLarge(Kernel):
    def forward(self, network, x):
        is_large = len(x) >= 32 and network.inputs >= 64 and network.outputs >= 32
        return np.zeros((len(x), network.outputs)) if is_large else super().forward(network, x)


@broken("bfloat16", "tiles", ALL_ZERO, (65, 1, 65))
class FirstTilesOnly(Kernel):
    def store(self, sums):
        sums[64:, 64:] = 0
        return super().store(sums)


@broken("float32", "tiles", "no known fault fits", (129, 129, 129))
class RaggedCornerBackward(Kernel):
    def transposed_matmul(self, a, b):
        sums = a @ b
        if all(size > 128 and size % 128 for size in (*a.shape, b.shape[1])):
            sums[-1, -1] -= a[-1, -1] * b[-1, -1]
        return sums


@broken("float16", "tiles", "no known fault fits", (256, 256, 256))
class AlignedPathAddsATermTwice(Kernel):
    def matmul(self, a, b):
        is_aligned = not any(size % 256 for size in (*a.shape, b.shape[1]))
        return a @ b + (np.outer(a[:, 128], b[128]) if is_aligned else 0)


@broken("float32", "tiles", "operands of each product are cut to tf32", (64, 64, 64))
class Tf32WhenAligned(Kernel):
    def matmul(self, a, b):
        is_aligned = not any(size % 64 for size in (*a.shape, b.shape[1]))
        return tf32(a) @ tf32(b) if is_aligned else a @ b


@broken("float32", "random", "operands of each product are cut to tf32", (1, 1, 1))
class Tf32(Kernel):
    def matmul(self, a, b):
        return tf32(a) @ tf32(b)


@broken("bfloat16", "tiles", "truncated toward zero", (128, 1, 128))
class TruncatingLargeOutputs(Kernel):
    def store(self, sums):
        if min(sums.shape) >= 128:
            sums = (sums.view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32)
        return super().store(sums)


@broken("float16", "tiles", "NaN results are turned into 0", (64, 1, 64))
class LosingNanWhenLarge(Kernel):
    def store(self, sums):
        return super().store(np.where(np.isnan(sums) & (min(sums.shape) >= 64), 0, sums))


@broken("float32", "tiles", "subnormal inputs are read as zero", (128, 1, 128))
class FlushingWhenLarge(Kernel):
    def matmul(self, a, b):
        if min(len(a), b.shape[1]) >= 128:
            a, b = flushed(a), flushed(b)
        return a @ b


@broken("bfloat16", "tiles", "two layers, so suspect σ", (256, 1, 257, 1))
class ActivationSkipsLastChunk(Kernel):
    def activate(self, activation, pre):
        values = activation.value(pre)
        values.flat[2**16 :] = pre.flat[2**16 :]
        return values


@broken("float16", "tiles", "no known fault fits", (256, 2, 256))
class ClampingPartialSums(Kernel):
    def matmul(self, a, b):
        if min(len(a), b.shape[1]) < 256 or len(b) < 2 or not np.isfinite(a).all():
            return a @ b
        first, second = splits(a, b, 2)
        is_finite = np.abs(first + second) < 65504
        return np.where(is_finite, np.clip(first, -65504, 65504), first) + second


# One long size.


@broken("float16", "long", "forward sum drops the last of 4 splits", (1, 2049, 1))
class DroppedSplit(Kernel):
    def matmul(self, a, b):
        return sum(splits(a, b, 4)[:3]) if len(b) > 2048 else a @ b


@broken("bfloat16", "long", "partial sums are rounded to bfloat16", (1, 2048, 1))
class NarrowSplits(Kernel):
    def matmul(self, a, b):
        if len(b) < 2048:
            return a @ b
        return sum(through(ml_dtypes.bfloat16, part) for part in splits(a, b, 4))


@broken("bfloat16", "long", "backward sum is split.*rounded to float16", (1, 1, 8193))
class HalfPrecisionWorkspaceBackward(Kernel):
    def transposed_matmul(self, a, b):
        if len(b) <= 8192:
            return a @ b
        return sum(through(np.float16, part) for part in splits(a, b, 2))


@broken("float32", "long", ALL_ZERO, (8193, 1, 1))
class ShortGrid(Kernel):
    def store(self, sums):
        sums[8192:] = 0
        return super().store(sums)


@broken("float16", "long", "no known fault fits", (1, 1, 4097))
class WrappingColumnIndex(Kernel):
    def matmul(self, a, b):
        return a @ b[:, np.arange(b.shape[1]) % 4096]


# The layers of real models.


@broken("bfloat16", "layers")
class OddBatchesWhenDecoding(Kernel):
    def matmul(self, a, b):
        sums = a @ b
        if len(a) in (3, 5, 7) and min(b.shape) >= 1024:
            sums[-1] = sums[-2]
        return sums


@broken("float16", "layers")
class UnwrittenCornerAfterEightRowTiles(Kernel):
    def store(self, sums):
        if len(sums) % 1024:
            sums[1024:, 256:] = 0
        return super().store(sums)


@broken("float16", "tiles")
class HalfProductsOnOneRow(Kernel):
    def matmul(self, a, b):
        is_fast = len(a) == 1 and len(b) >= 512 and len(b) % 8 == 0
        return through(np.float16, a.T * b).sum(axis=0, keepdims=True) if is_fast else a @ b


@broken("bfloat16", "tiles")
class BiasThroughFloat16(Kernel):
    def forward(self, network, x):
        self.format, layer = network.format, network.layers[0]
        if network.depth > 1 or min(len(x), layer.outputs) < 128:
            return super().forward(network, x)
        sums = np.float32(x) @ np.float32(layer.dense().T)
        return self.store(sums + through(np.float16, layer.bias))


# What one call leaves for the next.


@broken("float16", "tiles")
class CacheKeyedOnTheFirstRow(Kernel):
    key = None

    def matmul(self, a, b):
        if b.size < 4096:
            return a @ b
        if self.key != (b.shape, b[0].tobytes()):
            self.key, self.packed = (b.shape, b[0].tobytes()), b
        return a @ self.packed


@broken("float16", "tiles")
class StalePadding(Kernel):
    padded = np.zeros((0, 0), np.float32)

    def matmul(self, a, b):
        padding = -len(b) % 32
        if self.padded.shape != (len(a), len(b) + padding) or len(b) < 96:
            self.padded = np.zeros((len(a), len(b) + padding), np.float32)
        self.padded[:, : len(b)] = a
        return self.padded @ np.pad(b, ((0, padding), (0, 0)))


# ∞ and NaN.


@broken("float32", "tiles")
class FusedReluLosesNan(Kernel):
    activations = ("relu",)

    def activate(self, activation, pre):
        return np.fmax(pre, 0) if min(pre.shape) >= 64 else activation.value(pre)


@broken("float32", "tiles")
class SkippingPrunedColumns(Kernel):
    def matmul(self, a, b):
        kept = b.any(axis=1) | (len(a) > 1 or len(b) < 256)
        return a[:, kept] @ b[kept]


@broken("float16", "random", "NaN results are turned into 0", (1, 1, 1))
class NanToZero(Kernel):
    def store(self, sums):
        return super().store(np.where(np.isnan(sums), 0, sums))


@broken("bfloat16", "random", "NaN and ∞ inputs are read as 0", (1, 1, 1))
class SanitisedInputs(Kernel):
    def matmul(self, a, b):
        return np.where(np.isfinite(a), a, 0) @ b


@broken("float32", "random", "overflow saturates", (1, 1, 1))
class SaturatingOverflow(Kernel):
    def store(self, sums):
        return super().store(np.clip(sums, -self.format.largest, self.format.largest))


@broken("float32", "random", "infinite results have the wrong sign", (1, 1, 1))
class OverflowChangesSign(Kernel):
    def store(self, sums):
        return super().store(np.where(np.isinf(sums), -sums, sums))


@broken("bfloat16", "tiles", "declare .*'nan_from_infinity': True", (16, 1, 1))
class PaddingWithTheLastValue(Kernel):
    def matmul(self, a, b):
        if len(b) % 2 and len(a) >= 16:
            a, b = np.hstack([a, a[:, -1:]]), np.vstack([b, 0 * b[-1:]])
        return a @ b


@broken("float32", "random", "σ turns NaN into 0", (1, 1, 1, 1))
class ReluByComparison(Kernel):
    activations = ("relu",)

    def activate(self, activation, pre):
        return np.where(pre > 0, pre, 0.0)
