"""One property for each promise of the certificate."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness.claims import Case
from fpcheck.harness.runner import Runner, Setting
from fpcheck.props import robustness
from fpcheck.reference import Arithmetic, Format, RoundedActivation


def _centre(draw: st.DrawFn, activation: RoundedActivation, inputs: int) -> list[float]:
    fmt = activation.format
    plain = st.integers(-64, 64).map(lambda it: float(fmt.round(it / 16 * 1.01)))
    coordinates = draw(st.sampled_from([plain, plain, plain | strategies.floats(fmt)]))
    return draw(st.lists(coordinates, min_size=inputs, max_size=inputs))


def _covered_arithmetic(draw: st.DrawFn, fmt: Format) -> Arithmetic:
    """The certificate makes no promise for products that are rounded below the accumulator."""
    arithmetic = draw(strategies.arithmetics(fmt))
    return replace(arithmetic, rounds_products=False) if arithmetic.accumulator else arithmetic


def run_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """A ball, and points of the format on its surface and inside it."""
    fmt = activation.format
    network = draw(strategies.classifiers(fmt))
    x, eps = (
        _centre(draw, activation, network.inputs),
        draw(st.sampled_from([0.0, 2**-6, 0.5, 8.0])),
    )
    steps = np.random.default_rng(draw(st.integers(0, 2**16))).standard_normal((8, len(x)))
    steps *= eps / np.linalg.norm(steps, axis=1, keepdims=True) * np.c_[[0.999, 0.9] * 4]
    others = fmt.round(np.clip(x + steps, -fmt.largest, fmt.largest)).tolist()
    arithmetic = _covered_arithmetic(draw, fmt)
    return {"network": network, "arithmetic": arithmetic, "x": x, "eps": eps, "others": others}


def test_deviation_bound(runner: Runner, relu_format: Setting) -> None:
    runner.sample(robustness.deviation_bound, relu_format, run_cases, 40)


def test_no_overflow(runner: Runner, relu_format: Setting) -> None:
    runner.sample(robustness.no_overflow, relu_format, run_cases, 40)


def ball_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    fmt = activation.format
    network = draw(strategies.classifiers(fmt, max_inputs=2 if fmt.bits <= 8 else 1, max_width=3))
    x = _centre(draw, activation, network.inputs)
    return {"network": network, "arithmetic": _covered_arithmetic(draw, fmt), "x": x}


def test_certified_ball(runner: Runner, small_relu_format: Setting) -> None:
    runner.sample(robustness.certified_ball, small_relu_format, ball_cases, 60)


def bias_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """x is above the other logit, and under half an ulp of the hidden bias."""
    fmt = activation.format
    network = draw(strategies.cancelling_biases(fmt))
    low, high = network.layers[1].bias[0], fmt.ulp(network.layers[0].bias[0]) / 2
    x = strategies.floats(fmt, min_value=float(fmt.round(1.5 * low)), max_value=high)
    return {"network": network, "x": [draw(x)]}


def test_cancelling_bias(runner: Runner, below_float64: Setting) -> None:
    runner.sample(robustness.cancelling_bias, below_float64, bias_cases, 10)


def matrix_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """Any entries, or a product of two thin factors, whose largest singular value stands alone."""
    rows, columns, fmt = draw(st.integers(1, 5)), draw(st.integers(1, 5)), activation.format
    if draw(st.booleans()):
        return {"matrix": draw(strategies.targets(fmt, (rows, columns))).tolist()}
    left, right = (draw(strategies.targets(fmt, it, bound=2.0)) for it in (rows, columns))
    return {"matrix": fmt.round(np.outer(left, right)).tolist()}


def test_norm_bound(runner: Runner, relu_format: Setting) -> None:
    runner.sample(robustness.norm_bound, relu_format, matrix_cases, 25)
