"""One property for each of the three conditions on σ."""

from hypothesis import strategies as st

from fpcheck.harness.claims import Case
from fpcheck.harness.runner import Runner, Setting
from fpcheck.props import conditions
from fpcheck.reference import RoundedActivation, input_bound, upstream_bound
from fpcheck.strategies import floats, floats_within

COUNT = 20


def point_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    inputs = floats_within(activation.format, input_bound(activation))
    return {"activation": activation, "x": draw(st.lists(inputs, min_size=1, max_size=12))}


def gain_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    fmt = activation.format
    upstreams = floats(fmt, min_value=fmt.smallest, max_value=upstream_bound(activation))
    x, h = draw(st.lists(floats(fmt), max_size=8)), draw(st.lists(upstreams, max_size=4))
    return {"activation": activation, "x": x, "h": h}


def test_separation(runner: Runner, theorem_format: Setting) -> None:
    runner.sample(conditions.separation, theorem_format, point_cases, COUNT)


def test_gain(runner: Runner, theorem_format: Setting) -> None:
    runner.sample(conditions.gain, theorem_format, gain_cases, COUNT)


def test_delivery(runner: Runner, theorem_format: Setting) -> None:
    runner.sample(conditions.delivery, theorem_format, point_cases, COUNT)
