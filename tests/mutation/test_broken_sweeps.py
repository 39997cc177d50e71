"""A sweep finds one wrong result, and the checks of its enclosures notice a broken one."""

import numpy as np
import pytest
from runs import check_against_mpfr, check_against_slow_path
from sweeps import swept

from fpcheck.reference import get_format
from fpcheck.reference.activations import run_polynomials, run_waves

FLOAT32 = get_format("float32")


@pytest.mark.parametrize("of", ["value", "derivative"])
@pytest.mark.parametrize("place", [0, 12345, 2**18 - 1])
def test_one_result_that_is_two_ulps_off_is_found_anywhere_in_a_block(of, place):
    culprit = FLOAT32.from_ordinal(FLOAT32.ordinal(1.5) + place)

    def square(x):
        results = {"value": x * x, "derivative": 2 * x}
        results[of].view(np.int32)[x == culprit] += 2
        return tuple(results.values())

    (fault,) = swept("x*x", FLOAT32, square, range=(1.5, 1.55)).faults
    assert (fault.kind, fault.of, fault.count) == ("beyond-max-ulps", of, 1)
    assert (fault.x, fault.ulps, fault.ranges) == (culprit, 2, [(culprit, culprit)])


def test_a_polynomial_without_its_error_bound_rounds_a_near_tie_wrongly(monkeypatch):
    """At x = 1.25 one function is just above a tie, and one just below."""

    def check():
        for side in "+-":
            check_against_slow_path(f"exp(x - 1.25) + 2^-24 {side} 2^-70", FLOAT32, [1.25], count=2)

    check()
    monkeypatch.setattr(run_polynomials, "_error_bound", lambda wanted, held: 0.0)
    with pytest.raises(AssertionError):
        check()


def test_a_polynomial_that_is_one_input_off_is_noticed(monkeypatch):
    around = run_polynomials.coefficients_around

    def shifted(expression, centre, *rest):
        return around(expression, centre + FLOAT32.ulp(centre), *rest)

    monkeypatch.setattr(run_polynomials, "coefficients_around", shifted)
    with pytest.raises(AssertionError):
        check_against_mpfr("tanh", FLOAT32, [0.3])


def test_waves_that_turn_the_wrong_way_are_noticed(monkeypatch):
    rotation = run_waves._rotation
    monkeypatch.setattr(run_waves, "_rotation", lambda angle: rotation(-angle))
    with pytest.raises(AssertionError):
        check_against_mpfr("sin", FLOAT32, [1e20])
