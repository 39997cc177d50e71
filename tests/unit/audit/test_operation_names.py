"""OP as people write it: other spellings, near misses, and a call that lacks x."""

import pytest

from fpcheck.audit import audit
from fpcheck.reference import BadInput
from fpcheck.reference.rows.operations import read_row_operation


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("matmull", "did you mean matmul"),
        ("mat_mul", "did you mean matmul"),
        ("matmul(a, b)", "did you mean matmul"),
        ("casts", "did you mean cast"),
        ("sofmax", "did you mean softmax"),
        ("log_sofmax", "did you mean log_softmax"),
        ("rms_nrom(x, eps=1e-5)", "did you mean rms_norm"),
        ("softpls", "did you mean softplus"),
        ("swigly", "did you mean swiglu"),
        ("leaky_relu(0.2)", r"write leaky_relu\(x, 0.2\)"),
    ],
)
def test_a_near_miss_gets_the_name_that_was_meant(written, words):
    with pytest.raises(BadInput, match=words):
        audit(written, "float16")


@pytest.mark.parametrize("formula", ["cos(x)", "max(x, 0)", "softsign", "x-cos(x)", "x-tanh(x)"])
def test_a_formula_is_no_near_miss(formula):
    with pytest.raises(BadInput, match="--seed is not for an audit of an activation"):
        audit(formula, "e5m2", seed=1)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("RMSNorm", "rms_norm"),
        ("layernorm(x, eps=1e-5)", "layer_norm(x, eps=1e-5)"),
        ("log-softmax", "log_softmax"),
    ],
)
def test_case_and_separators_do_not_matter_in_the_name_of_a_row_operation(written, meant):
    assert read_row_operation(written) == read_row_operation(meant)
