"""One property for each law of deep iterates."""

from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness.claims import Case
from fpcheck.harness.runner import Runner, Setting
from fpcheck.props import iterates
from fpcheck.reference import Layer, Network, RoundedActivation

_FORMULAS = ("{}*x*({} - x)", "x*x + {}*x + {}", "max({}*x + {}, 0)", "{}/x - {}", "{}*sin(x) + {}")


def _range(draw: st.DrawFn, activation: RoundedActivation, most: int) -> tuple[float, float]:
    """Up to `most` values in a row."""
    fmt = activation.format
    low = draw(strategies.floats_within(fmt, 2.0))
    last = min(fmt.ordinal(low) + draw(st.integers(0, most - 1)), fmt.largest_ordinal)
    return low, fmt.from_ordinal(last)


def map_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """A formula, or a weight-tied network in one or two dimensions."""
    fmt, dimensions = activation.format, draw(st.integers(0, 2))
    source: str | Network
    if dimensions:
        shapes = (2, dimensions), (2,), (dimensions, 2), (dimensions,)
        parts = [draw(strategies.targets(fmt, it, bound=2.0)) for it in shapes]
        source = Network(activation, [Layer.from_dense(*parts[:2]), Layer.from_dense(*parts[2:])])
    else:
        constants = (draw(st.integers(-32, 32)) / 8 for _ in range(2))
        source = draw(st.sampled_from(_FORMULAS)).format(*constants)
    low, high = _range(draw, activation, 16 if dimensions == 2 else 200)
    return {"source": source, "fmt": fmt, "low": low, "high": high}


def test_deep_iterate(runner: Runner, tiny_relu_format: Setting) -> None:
    runner.sample(iterates.deep_iterate_laws, tiny_relu_format, map_cases, 30)


def contraction_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    fmt = activation.format
    slope = draw(strategies.floats_within(fmt, fmt.next_down(1.0)))
    offset = draw(strategies.floats_within(fmt, 2 * (1 - max(slope, 0))))
    return {"fmt": fmt, "slope": slope, "offset": offset, "bound": 4.0}


def test_contraction(runner: Runner, tiny_relu_format: Setting) -> None:
    runner.sample(iterates.contraction, tiny_relu_format, contraction_cases, 20)


def shortcut_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    fmt = activation.format
    x = fmt.values(*_range(draw, activation, 40))
    y = draw(st.just(fmt.round(x * x / (1 + x * x))) | strategies.targets(fmt, len(x), bound=2.0))
    tolerance, degree = 2.0 ** -draw(st.integers(0, 12)), draw(st.integers(0, 5))
    return {"x": x.tolist(), "y": y.tolist(), "degree": degree, "tolerance": tolerance}


def test_polynomial_shortcut(runner: Runner, tiny_relu_format: Setting) -> None:
    runner.sample(iterates.shortcut_is_right, tiny_relu_format, shortcut_cases, 25)
