"""What a bare function is tested in and held to."""

import numpy as np
import pytest

from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.scope import EngineScope
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, BadInput, DeclaredEngine, get_activation, get_format

FLOAT16 = get_format("float16")


def wide(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def with_attributes(function, **attributes):
    def copy(a, b):
        return function(a, b)

    vars(copy).update(attributes)
    return copy


def scope_of(function, formats=(), declaration=None):
    return EngineScope(Engine(function, formats=formats).facts, formats, (), declaration)


def names(formats):
    return [fmt.name for fmt in formats]


def test_each_product_of_both_passes_goes_through_the_function():
    calls = []

    def spy(a, b):
        calls.append((a.dtype.name, a.shape, b.shape))
        return a @ b

    layers = [(np.ones((3, 2)), np.array([1.0, -9.0, 0.0])), (np.ones((1, 3)), np.array([0.5]))]
    trial = Trial.of(get_activation("relu", FLOAT16), layers, np.ones((1, 2)), np.ones((1, 1)))
    engine = Engine(spy, formats=[FLOAT16])
    calls.clear()
    assert engine.run(trial, "forward").tolist() == [[5.5]]
    assert engine.run(trial, "backward").tolist() == [[2, 2]]
    first, second = ("float16", (1, 2), (2, 3)), ("float16", (1, 3), (3, 1))
    assert calls == [first, second, first, ("float16", (1, 1), (1, 3)), ("float16", (1, 3), (3, 2))]


@pytest.mark.parametrize("engine", [wide, DeclaredEngine(Arithmetic(output="float32"))])
def test_any_engine_gives_its_raw_product(engine):
    a, b = np.array([[2048.0, 1.0]]), np.ones((2, 1))
    assert Engine(engine).product(a, b, FLOAT16).tolist() == [[2049]]


def test_a_usual_format_that_it_does_not_take_is_left_out_and_an_asked_one_is_refused():
    def halves_only(a, b):
        assert a.itemsize == 2, "16 bits, please"
        return wide(a, b)

    scope = scope_of(halves_only)
    assert names(scope.formats) == ["float16", "bfloat16"]
    assert "16 bits, please" in scope.left_out[get_format("float32")]
    with pytest.raises(BadInput, match="does not take float32: it raised AssertionError"):
        scope_of(halves_only, ["float16", "float32"])
    with pytest.raises(BadInput, match="does not take float32"):
        scope_of(with_attributes(halves_only, formats=["float16", "float32"]))
    with pytest.raises(BadInput, match="does not take float16: it returned None"):
        scope_of(lambda a, b: None)


def test_a_unit_or_a_declaration_by_format_decides_the_formats():
    on_volta = scope_of(with_attributes(wide, arithmetic="v100"))
    assert (names(on_volta.formats), names(on_volta.left_out)) == (
        ["float16"],
        ["bfloat16", "float32"],
    )
    assert on_volta.arithmetic(FLOAT16).block_size == 4
    by_format = scope_of(with_attributes(wide, arithmetic={"e4m3fn": "h100"}))
    assert names(by_format.formats) == ["float8_e4m3fn"]


@pytest.mark.parametrize(
    ("function", "output", "accumulator"),
    [
        (lambda a, b: wide(a, b).astype(a.dtype), "float16", "float32"),
        (wide, "float32", "float32"),
        (lambda a, b: FLOAT16.round(wide(a, b)), "float16", "float32"),
        (lambda a, b: wide(a, b).astype(np.float64), "float32", "float32"),
        (lambda a, b: a.astype(np.float64) @ b.astype(np.float64), "float64", "float64"),
    ],
)
def test_the_output_is_what_it_returns(function, output, accumulator):
    held_to = scope_of(function, [FLOAT16]).arithmetic(FLOAT16)
    assert (held_to.output_for(FLOAT16).name, held_to.accumulator) == (output, accumulator)
    assert (held_to.order, held_to.bias) == ("unspecified", "after-rounding")


def test_a_narrower_output_must_be_declared():
    def to_half(a, b):
        return wide(a, b).astype(np.float16)

    with pytest.raises(BadInput, match='declare "output": "float16"'):
        scope_of(to_half, ["float32"])
    scope = scope_of(to_half, ["float32"], {"output": "float16"})
    assert scope.arithmetic(get_format("float32")).output == "float16"


def test_an_unchecked_unit_is_said_to_be_so():
    (unchecked,) = scope_of(np.matmul, [FLOAT16], "mi300").assumptions(FLOAT16)
    assert "not checked against hardware" in unchecked
    assert scope_of(np.matmul, [FLOAT16], "h100").assumptions(FLOAT16) == []


def test_only_an_engine_that_takes_a_device_is_given_one():
    class Placed(DeclaredEngine):
        def __init__(self, device=None):
            self.formats = [{"card": "float16"}[device]]

    assert Engine(Placed, device="card").facts["formats"] == ["float16"]
    with pytest.raises(BadInput, match="reference takes no device"):
        Engine("reference", device="cuda")
