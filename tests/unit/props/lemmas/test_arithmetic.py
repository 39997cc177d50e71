"""The false wipe is false outside the solver too, and the true one leaves that case out."""

import numpy as np

from fpcheck.props.lemmas.arithmetic import wipe, wipe_as_published
from fpcheck.props.solver import prove
from fpcheck.reference import get_format


def test_the_published_wipe_fails_in_numpy_on_the_witness():
    result = prove(wipe_as_published, "float16")
    assert (result.verdict, result.passed) == ("refuted", True)
    t = np.float16(float.fromhex(result.witness["t"]))
    C = np.float16(float.fromhex(result.witness["C"]))
    assert abs(float(t)) < abs(float(np.spacing(abs(C)))) / 2
    assert (t + C) - C != 0


def test_the_known_counterexample_is_outside_the_corrected_premise():
    fmt = get_format("float16")
    case = {"t": float(np.float16(-0.003)), "C": 8.0}
    published = wipe_as_published.on_numbers(fmt, case).claims["claim"]
    corrected = wipe.on_numbers(fmt, case).claims["identity"]
    assert (published.premise, published.conclusion) == (True, False)
    assert (corrected.premise, corrected.conclusion) == (False, False)
