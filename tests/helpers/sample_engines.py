"""Engines as users write them: right ones in several styles, and ones with one fault each.

None uses fpcheck's arithmetic beyond `format.round` and the activation's tables.
"""

import math
import os
import time
from functools import reduce

import gmpy2
import numpy as np
from oracles import ieee


class Plain:
    """Exact up to float32: float64 holds each product, and rounding a sum twice is harmless."""

    formats = ("e4m3", "e5m2", "e4m3fn", "float16", "bfloat16", "float32")

    def round(self, values):
        if self.format.name in ("float16", "float32"):  # NumPy's own casts are quicker
            return np.asarray(values, self.format.name).astype(np.float64)
        return self.format.round(values)

    def products(self, weights, values):
        """A (batch, units) array for each term of the sums."""
        return list(self.round(values.T[:, :, None] * weights.T[:, None, :]))

    def total(self, terms):
        return reduce(lambda a, b: self.round(a + b), terms)

    def dot(self, weights, values):
        return self.total(self.products(weights, values))

    def affine(self, weights, bias, values):
        return self.round(self.dot(weights, values) + bias)

    def transposed(self, weights, gradient):
        return self.dot(weights.T, gradient)

    def value(self, pre):
        return self.activation.value(pre)

    def slope(self, pre):
        return self.activation.derivative(pre)

    def step_back(self, weights, gradient, pre):
        return self.round(self.transposed(weights, gradient) * self.slope(pre))

    def pre_activations(self, network, x, layers):
        self.format, self.activation = network.format, network.activation
        pre = []
        for layer in layers:
            values = self.value(pre[-1]) if pre else x
            pre.append(self.affine(layer.dense(), layer.bias, values))
        return pre

    def forward(self, network, x):
        return self.pre_activations(network, x, network.layers)[-1]

    def backward(self, network, x, upstream):
        hidden = self.pre_activations(network, x, network.layers[:-1])
        for layer in reversed(network.layers[1:]):
            upstream = self.step_back(layer.dense(), upstream, hidden.pop())
        return self.transposed(network.layers[0].dense(), upstream)


RIGHT, BROKEN = [Plain], []


def right(engine):
    RIGHT.append(engine)
    return engine


def broken(cause, fmt="float16", width=3, batch=1):
    """A pattern for the likely cause, and the widest layer and the batch of the shrunk failure."""

    def register(engine):
        engine.cause = cause
        engine.broken_in = fmt
        engine.width = width
        engine.batch = batch
        BROKEN.append(engine)
        return engine

    return register


def flush(fmt, values):
    return np.where(np.abs(values) < 2.0**fmt.emin, np.copysign(0, values), values)


def halves(add, terms):
    if len(terms) == 1:
        return terms[0]
    middle = len(terms) // 2
    return add(halves(add, terms[:middle]), halves(add, terms[middle:]))


def fused(fmt, weights, values):
    """Left to right, with MPFR's FMA."""
    context = ieee(fmt)

    def dot(row, point):
        total = gmpy2.mpfr(-0.0)
        for w, v in zip(row, point, strict=True):
            total = context.fma(w, v, total)
        return float(total)

    return np.array([[dot(row, point) for row in weights.tolist()] for point in values.tolist()])


# Right, in other styles.


@right
class InItsOwnType(Plain):
    def dot(self, weights, values):
        dtype = self.format.dtype
        terms = values.astype(dtype)[:, None, :] * weights.astype(dtype)
        return np.add.accumulate(terms, axis=2, dtype=dtype)[:, :, -1].astype(np.float64)


@right
class FromZero(Plain):
    def total(self, terms):
        return super().total([0.0, *terms])


@right
class ForwardOnly(Plain):
    backward = None


@right
class WideSums(Plain):
    arithmetic = {"accumulator": "float32"}
    formats = ("float16", "bfloat16")

    def wide(self, weights, values):
        terms = values.astype(np.float32)[:, None, :] * weights.astype(np.float32)
        return np.add.accumulate(terms, axis=2)[:, :, -1]

    def affine(self, weights, bias, values):
        return self.round(self.wide(weights, values) + bias.astype(np.float32))

    def transposed(self, weights, gradient):
        return self.round(self.wide(weights.T, gradient))


@right
class Blas(WideSums):
    arithmetic = dict.fromkeys(["order", "fma"], "unspecified") | {"accumulator": "float32"}
    formats = ("float16", "bfloat16", "float32")

    def wide(self, weights, values):
        return values.astype(np.float32) @ weights.astype(np.float32).T


@right
class InBlocks(Plain):
    arithmetic = {"order": "blocks(16)", "bias": "first"}

    def total(self, terms, start=()):
        blocks = [terms[k : k + 16] for k in range(0, len(terms), 16)]
        blocks[0] = [*start, *blocks[0]]
        return Plain.total(self, [Plain.total(self, block) for block in blocks])

    def affine(self, weights, bias, values):
        return self.total(self.products(weights, values), [bias])


@right
class EightLanesWhenWide(Plain):
    arithmetic = {"when": [{"terms": (20, None), "order": "lanes(8, fold, tail)"}]}

    def total(self, terms):
        if len(terms) < 20:
            return super().total(terms)
        whole = len(terms) // 8 * 8
        lanes = [Plain.total(self, terms[k:whole:8]) for k in range(8)]
        for width in (4, 2, 1):
            lanes = [self.round(lanes[k] + lanes[k + width]) for k in range(width)]
        return super().total([*lanes, *terms[whole:]])


@right
class Fusing(Plain):
    arithmetic = {"fma": True}
    formats = ("float16", "float32", "float64")

    def dot(self, weights, values):
        return fused(self.format, weights, values)


@right
class PairwiseBackward(Plain):
    arithmetic = {"when": [{"direction": "backward", "order": "pairwise"}]}

    def transposed(self, weights, gradient):
        return halves(lambda a, b: self.round(a + b), self.products(weights.T, gradient))


@right
class Flushing(Plain):
    arithmetic = {"flushes_subnormals": True}

    def round(self, values):
        return flush(self.format, self.format.round(values))

    def products(self, weights, values):
        return super().products(flush(self.format, weights), flush(self.format, values))

    def affine(self, weights, bias, values):
        return super().affine(weights, flush(self.format, bias), values)

    def slope(self, pre):
        return flush(self.format, super().slope(pre))


@right
class Saturating(Plain):
    arithmetic = {"saturates": True}
    formats = ("e4m3fn", "e5m2")

    def round(self, values):
        return self.format.round(np.clip(values, -self.format.largest, self.format.largest))


@right
class RoughActivation(Plain):
    arithmetic = {"activation_ulps": 1}

    def value(self, pre):
        exact = super().value(pre)
        is_nudged = (np.abs(exact) > 0.1) & (np.abs(exact) < 0.5)
        ordinals = self.format.ordinals(np.where(is_nudged, exact, 0))
        return np.where(is_nudged, self.format.from_ordinals(ordinals + 1), exact)


# One fault each. First the faults seen in frameworks.


def undeclared(engine, cause, fmt="float16", width=3):
    """Register a right engine without its declaration, which makes it a broken one."""
    name = f"Undeclared{engine.__name__}"
    broken(cause, fmt, width)(type(name, (engine,), {"arithmetic": None}))


undeclared(Fusing, "FMA", "float32")
undeclared(WideSums, "accumulated in float32", "bfloat16")
undeclared(Saturating, "saturates", "e4m3fn")
undeclared(Flushing, "subnormal")
undeclared(PairwiseBackward, "the backward sum is pairwise")
undeclared(EightLanesWhenWide, "runs in 8 lanes.*width of 20", width=20)
undeclared(RoughActivation, "suspect σ")


@broken("accumulated in bfloat16", "bfloat16")
class NarrowAccumulator(Plain):
    arithmetic = Blas.arithmetic


@broken("rounded twice", "bfloat16")
class CastThroughFloat32(Plain):
    arithmetic = {"accumulator": "float64"}

    def dot(self, weights, values):
        return np.add.accumulate(values[:, None, :] * weights, axis=2)[:, :, -1]

    def affine(self, weights, bias, values):
        return self.round((self.dot(weights, values) + bias).astype(np.float32))

    def transposed(self, weights, gradient):
        return self.round(self.dot(weights.T, gradient).astype(np.float32))


@broken("rounded twice", "float32")
class FmaThroughFloat64(Plain):
    arithmetic = {"fma": True}

    def products(self, weights, values):
        return [-0.0, *(values[:, [k]] * weights[:, k] for k in range(weights.shape[1]))]


@broken("does not saturate", "e4m3fn")
class NotSaturating(Plain):
    arithmetic = {"saturates": True}


@broken("excess precision", "bfloat16")
class UnroundedBetweenLayers(Plain):
    activations = ("relu",)

    def forward(self, network, x):
        self.format = network.format
        for layer in network.layers[:-1]:
            x = np.maximum(self.dot(layer.dense(), x) + layer.bias, 0)
        return self.affine(network.layers[-1].dense(), network.layers[-1].bias, x)


@broken("the forward sum runs in reverse")
class ReversedForward(Plain):
    def affine(self, weights, bias, values):
        return super().affine(weights[:, ::-1], bias, values[:, ::-1])


@broken("the backward sum runs in reverse", "float32")
class ReversedBackward(Plain):
    def transposed(self, weights, gradient):
        return super().transposed(weights[::-1], gradient[:, ::-1])


@broken("sum is pairwise", "bfloat16")
class Pairwise(Plain):
    def total(self, terms):
        return halves(lambda a, b: self.round(a + b), terms)


@broken("runs in 4 lanes", width=5)
class FourLanes(Plain):
    def total(self, terms):
        return super().total([Plain.total(self, terms[k::4]) for k in range(min(4, len(terms)))])


@broken("blocks of 256.*width of 258", "float32", width=258)
class LongSumsInBlocks(Plain):
    def total(self, terms):
        return super().total(
            [Plain.total(self, terms[k : k + 256]) for k in range(0, len(terms), 256)]
        )


@broken("the bias is added first")
class BiasFirst(Plain):
    def affine(self, weights, bias, values):
        return self.total([bias, *self.products(weights, values)])


@broken("the bias is left out")
class NoBias(Plain):
    def affine(self, weights, bias, values):
        return self.dot(weights, values)


class _OwnRounding(Plain):
    def round(self, values):
        exponent = np.maximum(np.frexp(values)[1] - 1, self.format.emin)
        ulp = 2.0 ** (exponent - self.format.mantissa_bits)
        sizes = np.floor(np.abs(values) / ulp + self.nudge) * ulp
        return self.format.round(np.copysign(sizes, values))


@broken("ties round away", "float32")
class TiesAway(_OwnRounding):
    nudge = 0.5


@broken("truncated")
class Truncating(_OwnRounding):
    nudge = 0.0


@broken("subnormal inputs are read as zero", "bfloat16")
class FlushingInputs(Plain):
    def products(self, weights, values):
        return super().products(flush(self.format, weights), flush(self.format, values))


@broken("subnormal results are flushed", "float32")
class FlushingOutputs(Plain):
    round = Flushing.round


@broken("σ′ is multiplied in before")
class SlopeInTheWeights(Plain):
    def step_back(self, weights, gradient, pre):
        scaled = self.round(weights * self.slope(pre)[:, None, :])
        return self.total(
            [self.round(gradient[:, [k]] * scaled[:, k]) for k in range(len(weights))]
        )


@broken("σ′ is multiplied in before", "float32")
class SlopeOnEachProduct(Plain):
    def step_back(self, weights, gradient, pre):
        slope = self.slope(pre)
        return self.total([self.round(term * slope) for term in self.products(weights.T, gradient)])


@broken("from the rounded output")
class TanhSlopeFromOutput(Plain):
    def slope(self, pre):
        is_tanh = self.activation.name == "tanh"
        return self.round(1 - self.value(pre) ** 2) if is_tanh else super().slope(pre)


@broken("evaluated at the output")
class SlopeAtOutput(Plain):
    def slope(self, pre):
        return super().slope(self.value(pre))


@broken(r"ReLU′\(0\) were 1", "float32")
class ReluSlopeOneAtZero(Plain):
    def slope(self, pre):
        return np.where((pre == 0) & (self.activation.name == "relu"), 1, super().slope(pre))


@broken("turns NaN into 0", "float32")
class ReluThatLosesNan(Plain):
    def value(self, pre):
        return np.where(pre > 0, pre, 0.0) if self.activation.name == "relu" else super().value(pre)


@broken("masked where σ′ is 0")
class MaskedGradients(Plain):
    def step_back(self, weights, gradient, pre):
        return np.where(self.slope(pre) == 0, 0, super().step_back(weights, gradient, pre))


@broken("zero weights are skipped")
class SkippingZeros(Plain):
    def products(self, weights, values):
        terms = super().products(weights, values)
        return [np.where(weights[:, k] == 0, 0, term) for k, term in enumerate(terms)]


@broken("forward sum drops the terms after its last whole run of 8", width=9)
class NoRemainderForward(Plain):
    def affine(self, weights, bias, values):
        kept = weights.shape[1] // 8 * 8 or None
        return super().affine(weights[:, :kept], bias, values[:, :kept])


@broken("backward sum drops the terms after its last whole run of 16", "float32", width=17)
class NoRemainderBackwardOfBlas(Blas):
    def transposed(self, weights, gradient):
        kept = len(weights) // 16 * 16 or None
        return super().transposed(weights[:kept], gradient[:, :kept])


@broken("after its first 1024.*width of 1025", width=1025)
class WrongAboveAWidth(Plain):
    def total(self, terms):
        return super().total(terms[:1024])


@broken("in reverse.*batch of 65", "bfloat16", batch=65)
class ReversedAboveABatch(Plain):
    def dot(self, weights, values):
        step = -1 if len(values) > 64 else 1
        return super().dot(weights[:, ::step], values[:, ::step])


@broken("batch of 1025", "e4m3", batch=1025)
class LastRowsOfABigBatch(Plain):
    def backward(self, network, x, upstream):
        gradients = super().backward(network, x, upstream)
        gradients[1024:] = 0
        return gradients


@broken("width of 257", "e5m2", width=257)
class ByteWideRowIndex(Plain):
    def affine(self, weights, bias, values):
        return super().affine(weights, bias[np.arange(len(bias)) % 256], values)


@broken("no known fault fits", width=6)
class NoTranspose(Plain):
    def transposed(self, weights, gradient):
        is_square = weights.shape[0] == weights.shape[1]
        return super().transposed(weights.T if is_square else weights, gradient)


@broken("not rounded to float16")
class UnroundedOutput(Plain):
    def transposed(self, weights, gradient):
        return sum(self.products(weights.T, gradient))

    def step_back(self, weights, gradient, pre):
        return self.round(self.dot(weights.T, gradient) * self.slope(pre))


@broken("changed the upstream")
class Meddling(Plain):
    def backward(self, network, x, upstream):
        gradients = super().backward(network, x, upstream)
        upstream *= 2
        return gradients


@broken("raised OverflowError")
class Raising(Plain):
    def round(self, values):
        math.floor(np.nanmax(np.abs(values), initial=0))
        return super().round(values)


@broken("returned shape")
class Squeezing(Plain):
    def forward(self, network, x):
        return super().forward(network, x).squeeze()


# These need a process of their own.


class Crashing(Plain):
    def forward(self, network, x):
        if len(x) > 500:
            os.abort()
        return super().forward(network, x)


class Hanging(Plain):
    def backward(self, network, x, upstream):
        if network.inputs > 1000:
            time.sleep(600)
        return super().backward(network, x, upstream)


globals().update({engine.__name__: engine for engine in BROKEN})
