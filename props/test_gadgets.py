"""One property for each gadget of the construction."""

from hypothesis import strategies as st

from fpcheck.harness.claims import Case
from fpcheck.harness.runner import Runner, Setting
from fpcheck.props import gadgets
from fpcheck.props.settings import require_wired
from fpcheck.reference import RoundedActivation, input_bound, upstream_bound
from fpcheck.reference.constructions.flat_tail.support import operating_points, orientation
from fpcheck.reference.constructions.flat_tail.weights import largest_weight
from fpcheck.strategies import floats, floats_within, grids

COUNT = 60


def _upright(setting: Setting) -> Setting:
    """The gadgets are built on the mirror image of σ that rises from a flat tail."""
    return setting._replace(activations=setting.activations.map(lambda it: orientation(it).image()))


def _inputs(activation: RoundedActivation) -> st.SearchStrategy[float]:
    return floats_within(activation.format, input_bound(activation))


def flat_tail_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    return {"activation": activation, "x": draw(st.lists(floats(activation.format), max_size=12))}


def twin_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    fmt, z = activation.format, draw(_inputs(activation))
    value, slope = activation.at(z)
    weight = draw(floats_within(fmt, largest_weight(fmt, value)))
    y = draw(floats_within(fmt, largest_weight(fmt, weight) / 2 / max(1, abs(slope))))
    return {"activation": activation, "z": z, "weight": weight, "bias": draw(floats(fmt)), "y": y}


def nor_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    fmt = activation.format
    dead = floats(fmt, max_value=operating_points(activation).dead)
    live = floats(fmt, min_value=1, max_value=input_bound(activation))
    width = draw(st.integers(1, 16))
    quiet = [draw(dead) for _ in range(width)]
    loud = draw(st.dictionaries(st.integers(0, width - 1), live, min_size=1, max_size=3))
    x = [quiet, [loud.get(k, value) for k, value in enumerate(quiet)]]
    return {"activation": activation, "x": x, "bias": draw(floats(fmt, min_value=0, max_value=4))}


def threshold_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    return {
        "activation": activation,
        "sign": draw(st.sampled_from([1, -1])),
        "z": draw(_inputs(activation)),
        "depth": draw(st.sampled_from([7, 8])),
        "x": draw(st.lists(_inputs(activation), max_size=6)),
    }


def detector_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    dimensions = draw(st.integers(1, 8))
    x = draw(grids(activation.format, bound=input_bound(activation), dimensions=dimensions))
    shuffled = draw(st.permutations(x.tolist()))
    return {"activation": activation, "x": shuffled, "depth": draw(st.integers(7, 12))}


def transfer_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    fmt, most = activation.format, upstream_bound(activation)
    h = draw(floats(fmt, min_value=fmt.smallest, max_value=most))
    return {
        "activation": activation,
        "h": h,
        "bound": draw(floats(fmt, min_value=h, max_value=most)),
    }


def selector_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    fmt, most = activation.format, upstream_bound(activation)
    sizes = st.lists(
        floats(fmt, min_value=fmt.smallest, max_value=most), min_size=1, max_size=4, unique=True
    )
    y = draw(st.lists(floats_within(fmt, most), max_size=8))
    return {"activation": activation, "sizes": draw(sizes), "y": y}


def carrier_cases(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    size = draw(floats(activation.format, min_value=activation.format.smallest))
    return {
        "activation": activation,
        "z": draw(_inputs(activation)),
        "g": size * draw(st.sampled_from([1, -1])),
        "layers": draw(st.sampled_from([3, 4])),
        "x": draw(st.lists(_inputs(activation), max_size=4)),
    }


def test_flat_tail(runner: Runner, theorem_format: Setting) -> None:
    runner.sample(gadgets.flat_tail, _upright(theorem_format), flat_tail_cases, COUNT)


def test_twin(runner: Runner, theorem_format: Setting) -> None:
    runner.sample(gadgets.twin, _upright(theorem_format), twin_cases, COUNT)


def test_nor(runner: Runner, theorem_format: Setting) -> None:
    runner.sample(gadgets.nor, _upright(theorem_format), nor_cases, COUNT)


def test_threshold(runner: Runner, theorem_format: Setting) -> None:
    runner.sample(gadgets.threshold, _upright(theorem_format), threshold_cases, COUNT)


def test_detector(runner: Runner, theorem_format: Setting) -> None:
    runner.sample(gadgets.detector, _upright(theorem_format), detector_cases, COUNT)


def test_transfer(runner: Runner, theorem_format: Setting) -> None:
    runner.sample(gadgets.transfer, _upright(theorem_format), transfer_cases, COUNT)


def test_carrier(runner: Runner, theorem_format: Setting) -> None:
    runner.sample(gadgets.carrier, _upright(theorem_format), carrier_cases, COUNT)


def test_selector(runner: Runner, wired: Setting) -> None:
    require_wired(runner, wired.activation, wired.format)
    runner.sample(gadgets.selector, _upright(wired), selector_cases, 3)
