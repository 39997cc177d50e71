"""NumPy kernels of softmax and the norms: sound ones in many styles, and ones with a known fault.

Each takes a matrix of any float type, and computes in float32, or in float64 if that is the type.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

EPS = 1e-6
LOG2_E = 1.4426950408889634


def wide(x):
    return x.astype(np.float64 if x.dtype == np.float64 else np.float32)


def pairwise(terms):
    return terms.sum(-1, keepdims=True)


def in_turn(terms):
    return np.cumsum(terms, -1, dtype=terms.dtype)[:, -1:]


def in_lanes(terms):
    padded = np.pad(terms, ((0, 0), (0, -terms.shape[1] % 8)))
    return in_turn(np.cumsum(padded.reshape(len(terms), -1, 8), 1)[:, -1])


def largest_first(terms):
    return in_turn(np.sort(terms, -1)[:, ::-1])


def maximum(x):
    return x.max(-1, keepdims=True)


def three_ulps_up(function):
    def off(t):
        y = function(t.astype(np.longdouble)).astype(t.dtype)
        is_exact = (y == 0) | (y == 1) | ~np.isfinite(y)
        return np.where(is_exact, y, y + 3 * np.abs(np.spacing(y)))

    return off


def exp_by_exp2(t):
    return np.exp2(t * t.dtype.type(LOG2_E))


# Softmax.


def two_passes(w, *, add=pairwise, exp=np.exp, top=maximum):
    return top(w), add(exp(w - top(w)))


def online(w, *, block, guard=True):
    top, total = np.full_like(w[:, :1], -np.inf), np.zeros_like(w[:, :1])
    for start in range(0, w.shape[1], block):
        part = w[:, start : start + block]
        new_top = np.maximum(top, maximum(part))
        shift = np.where(new_top == -np.inf, 0, new_top) if guard else new_top
        total = total * np.exp(top - shift) + pairwise(np.exp(part - shift))
        top = new_top
    return top, total


def softmax(x, *, statistics=two_passes, exp=np.exp, add=pairwise, by_reciprocal=False):
    w = wide(x)
    top, total = statistics(w)
    y = (exp(w - top) * (1 / total) if by_reciprocal else exp(w - top) / total).astype(x.dtype)
    return y, lambda g: (wide(y) * (wide(g) - add(wide(g) * wide(y)))).astype(x.dtype)


def log_softmax(x, *, statistics=two_passes, exp=np.exp, log=np.log, add=pairwise):
    w = wide(x)
    top, total = statistics(w)
    y = ((w - top) - log(total)).astype(x.dtype)
    return y, lambda g: (wide(g) - exp(wide(y)) * add(wide(g))).astype(x.dtype)


def softmax_scaled_first(x):
    w = wide(x) * wide(x).dtype.type(LOG2_E)
    terms = np.exp2(w - maximum(w))
    return (terms / in_turn(terms)).astype(x.dtype)


def log_softmax_in_base_2(x):
    shifted = (wide(x) - maximum(wide(x))) * LOG2_E
    return ((shifted - np.log2(pairwise(np.exp2(shifted)))) / LOG2_E).astype(x.dtype)


# Norms.


def mean_square(w, *, add=pairwise):
    return 0, add(w * w) / w.shape[1]


def divided_first(w):
    return 0, in_turn(w * w / w.shape[1])


def moments(w, *, add=pairwise):
    mean = add(w) / w.shape[1]
    return mean, add((w - mean) ** 2) / w.shape[1]


def welford(w, *, block=1):
    mean, squares = np.zeros_like(w[:, :1]), np.zeros_like(w[:, :1])
    for count in range(0, w.shape[1], block):
        part = w[:, count : count + block]
        size = part.shape[1]
        part_mean = pairwise(part) / size
        step = part_mean - mean
        mean = mean + step * (size / (count + size))
        squares += pairwise((part - part_mean) ** 2) + step * step * (count * size / (count + size))
    return mean, squares / w.shape[1]


def rsqrt(t):
    return 1 / np.sqrt(t)


def norm(x, *, is_centred, statistics, add=pairwise, rsqrt=rsqrt, eps=EPS, distributes=False):
    w = wide(x)
    mean, variance = statistics(w)
    r = rsqrt(variance + eps)
    y = (w * r - mean * r if distributes else (w - mean) * r).astype(x.dtype)

    def backward(upstream):
        g, saved, length = wide(upstream), wide(y), x.shape[1]
        projected = g - saved * (add(g * saved) / length)
        if is_centred:
            projected = projected - add(g) / length
        return (r * projected).astype(x.dtype)

    return y, backward


rms_norm = partial(norm, is_centred=False, statistics=mean_square)
layer_norm = partial(norm, is_centred=True, statistics=moments)

_exp_up = three_ulps_up(np.exp)
_SOFTMAX_STYLES = {
    "plain": {},
    "in turn": {"statistics": partial(two_passes, add=in_turn), "add": in_turn},
    "largest first": {"statistics": partial(two_passes, add=largest_first)},
    "exp2": {"statistics": partial(two_passes, exp=exp_by_exp2, add=in_lanes), "exp": exp_by_exp2},
    "exp 3 ulps up": {"statistics": partial(two_passes, exp=_exp_up), "exp": _exp_up},
    "online": {"statistics": partial(online, block=1)},
    "online in blocks": {"statistics": partial(online, block=64)},
}

# By operation, and then by style.
SOUND = {
    "softmax": {
        **{style: partial(softmax, **steps) for style, steps in _SOFTMAX_STYLES.items()},
        "reciprocal": partial(softmax, by_reciprocal=True),
        "scaled first": softmax_scaled_first,
    },
    "log_softmax": {
        **{style: partial(log_softmax, **steps) for style, steps in _SOFTMAX_STYLES.items()},
        "base 2": log_softmax_in_base_2,
        "log 3 ulps up": partial(log_softmax, log=three_ulps_up(np.log)),
    },
    "rms_norm": {
        "plain": rms_norm,
        "in turn": partial(rms_norm, statistics=partial(mean_square, add=in_turn), add=in_turn),
        "divided first": partial(rms_norm, statistics=divided_first),
        "rsqrt 3 ulps up": partial(rms_norm, rsqrt=three_ulps_up(rsqrt)),
    },
    "layer_norm": {
        "plain": layer_norm,
        "in turn": partial(layer_norm, statistics=partial(moments, add=in_turn), add=in_turn),
        "welford": partial(layer_norm, statistics=welford),
        "welford in blocks": partial(layer_norm, statistics=partial(welford, block=16)),
        "distributed": partial(layer_norm, distributes=True, rsqrt=three_ulps_up(rsqrt)),
    },
}


# Faults.


def squares_in_the_format(x):
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + x.dtype.type(EPS))


def less_log_sum_exp(x):
    top, total = two_passes(x)
    return x - (top + np.log(total))


def no_maximum(x):
    return (np.exp(wide(x)) / pairwise(np.exp(wide(x)))).astype(x.dtype)


def with_maximum(top):
    return partial(softmax, statistics=partial(two_passes, top=top))


def with_sum(add):
    return partial(softmax, statistics=partial(two_passes, add=add))


def in_turn_in_float16(terms):
    return wide(in_turn(terms.astype(np.float16)))


def in_lanes_in_float16(terms):
    return wide(in_lanes(terms.astype(np.float16)))


def whole_blocks(terms):
    return pairwise(terms[:, : terms.shape[1] // 8 * 8 or None])


def padded(kernel):
    return lambda x: kernel(np.pad(x, ((0, 0), (0, -x.shape[1] % 32))))[0][:, : x.shape[1]]


def cut(kernel):
    def cutting(x):
        y = kernel(wide(x))[0]
        return (y.view(np.uint32) & 0xFFFF0000).view(np.float32).astype(x.dtype)

    return cutting


def with_backward(kernel, backward):
    def both(x):
        y = kernel(x)[0]
        return y, lambda g: backward(wide(x), wide(y), wide(g)).astype(x.dtype)

    return both


def one_pass(w):
    mean = pairwise(w) / w.shape[1]
    return mean, pairwise(w * w) / w.shape[1] - mean * mean


def sample_variance(w):
    return moments(w)[0], w.var(-1, keepdims=True) * (w.shape[1] / max(w.shape[1] - 1, 1))


def factor_of(statistics, w):
    return rsqrt(statistics(w)[1] + EPS)


def with_rounded_statistics(x):
    mean = wide(moments(wide(x))[0].astype(x.dtype))
    r = wide(factor_of(moments, wide(x)).astype(x.dtype))
    y = (wide(x) - mean) * r

    def backward(upstream):
        g = wide(upstream)
        projected = g - g.mean(-1, keepdims=True) - y * (g * y).mean(-1, keepdims=True)
        return (r * projected).astype(x.dtype)

    return layer_norm(x)[0], backward


class Broken(NamedTuple):
    """The audit must name `kind`, with those `words` in the note."""

    operation: str
    format: str
    kernel: Callable
    kind: str
    words: str = ""


BROKEN = {
    "squares in float16": Broken("rms_norm", "float16", squares_in_the_format, "narrow-squares"),
    "x - logsumexp": Broken("log_softmax", "float32", less_log_sum_exp, "unshifted-log"),
    "no maximum": Broken("softmax", "bfloat16", no_maximum, "no-maximum"),
    "maximum from 0": Broken(
        "softmax",
        "float16",
        with_maximum(lambda w: np.maximum(maximum(w), 0)),
        "wrong-maximum",
        "starts at 0",
    ),
    "maximum of 32": Broken(
        "softmax",
        "float32",
        with_maximum(lambda w: maximum(w[:, :32])),
        "wrong-maximum",
        "first 32",
    ),
    "maximum of the matrix": Broken(
        "softmax", "float32", with_maximum(np.max), "wrong-axis", "whole matrix"
    ),
    "sum in float16": Broken("softmax", "float16", with_sum(in_turn_in_float16), "narrow-sum"),
    "lanes in float16": Broken(
        "softmax", "float32", with_sum(in_lanes_in_float16), "narrow-internals"
    ),
    "dropped tail": Broken("softmax", "bfloat16", with_sum(whole_blocks), "dropped-tail", "of 8"),
    "padded softmax": Broken("softmax", "float16", padded(softmax), "padding-counted", "of 32"),
    "padded mean": Broken("rms_norm", "bfloat16", padded(rms_norm), "padding-counted", "of 32"),
    "log(softmax)": Broken(
        "log_softmax", "float32", lambda x: np.log(softmax(x)[0]), "log-of-softmax"
    ),
    "unguarded online": Broken(
        "softmax",
        "bfloat16",
        partial(softmax, statistics=partial(online, block=16, guard=False)),
        "masked-nan",
        "online",
    ),
    "clamped exponent": Broken(
        "softmax",
        "float32",
        partial(softmax, exp=lambda t: np.exp(np.maximum(t, -80))),
        "mask-leak",
    ),
    "one pass": Broken(
        "layer_norm", "float16", partial(layer_norm, statistics=one_pass), "one-pass-variance"
    ),
    "n - 1": Broken(
        "layer_norm", "bfloat16", partial(layer_norm, statistics=sample_variance), "wrong-count"
    ),
    "no eps": Broken("rms_norm", "float16", partial(rms_norm, eps=0), "wrong-eps", "no eps"),
    "other eps": Broken(
        "layer_norm", "float32", partial(layer_norm, eps=3e-6), "wrong-eps", "3e-06"
    ),
    "eps outside": Broken(
        "rms_norm",
        "bfloat16",
        partial(rms_norm, eps=0, rsqrt=lambda t: 1 / (np.sqrt(t) + EPS)),
        "wrong-eps",
        "outside the root",
    ),
    "cut output": Broken("rms_norm", "bfloat16", cut(rms_norm), "truncation"),
    "all in the format": Broken(
        "softmax",
        "bfloat16",
        lambda x: np.exp(x - maximum(x)) / pairwise(wide(np.exp(x - maximum(x)))).astype(x.dtype),
        "narrow-internals",
    ),
    "diagonal only": Broken(
        "softmax",
        "bfloat16",
        with_backward(softmax, lambda x, y, g: y * (1 - y) * g),
        "dropped-term",
        "gives y·(1 - y)·g,",
    ),
    "upstream passed on": Broken(
        "log_softmax", "float16", with_backward(log_softmax, lambda x, y, g: g), "dropped-term"
    ),
    "constant factor": Broken(
        "rms_norm",
        "bfloat16",
        with_backward(rms_norm, lambda x, y, g: g * factor_of(mean_square, x)),
        "dropped-term",
        "gives r·g,",
    ),
    "rounded statistics": Broken(
        "layer_norm", "bfloat16", with_rounded_statistics, "narrow-statistics"
    ),
    "constant mean": Broken(
        "layer_norm",
        "float32",
        with_backward(
            layer_norm,
            lambda x, y, g: factor_of(moments, x) * (g - y * (g * y).mean(-1, keepdims=True)),
        ),
        "dropped-term",
        "gives r·(g - y·mean(g·y)),",
    ),
}
