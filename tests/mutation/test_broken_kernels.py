"""The audit finds each kind of fault, names it, and reproduces it."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from audit_fixtures import (  # noqa: F401
    few_layouts,
    keep_layouts,
    no_short_runs,
    no_worker_process,
    run_here,
)

from fpcheck.audit import audit, summary
from fpcheck.reference import get_activation

pytestmark = pytest.mark.usefixtures("few_layouts", "no_short_runs", "no_worker_process")


@cache
def audit_of(activation, fmt, kernel, **options):
    """Several tests read the same audit."""
    name = f"faulty_kernels:{kernel}"
    return audit(activation, fmt, implementation=name, theorems=False, **options)


def by_kind(faults):
    return {(fault.kind, fault.of): fault for fault in faults}


def correct_result(activation, of, x):
    entry = activation.at(x)
    return entry.value if of == "value" else entry.slope


class Known(NamedTuple):
    """A kernel's fault, an input `x` that has it, and the right result there."""

    kernel: str
    activation: str
    fmt: str
    kind: str
    of: str
    x: float
    right: float


# fmt: off
KNOWN_FAULTS = [
    Known("gelu_by_one_plus_erf", "gelu", "fp32", "lost-tail", "value", -6, -5.9195259e-9),
    Known("tanh_slope_from_output", "tanh", "fp32", "lost-tail", "derivative",
          -9.010913848876953, 5.9604584e-8),
    Known("elu_slope_by_expm1", "elu", "fp64", "lost-tail", "derivative",
          -40, 4.248354255291589e-18),
    Known("elu_with_both_branches", "elu", "fp32", "nan", "derivative", 100, 1),
    Known("gelu_tanh_by_exponentials", "gelu_tanh", "bf16", "nan", "value", 10.5, 10.5),
    Known("gelu_tanh_with_a_narrow_square", "gelu_tanh", "fp16", "nan", "derivative", 147.875, 1),
    Known("hardswish_dividing_last", "hardswish", "bf16", "overflow", "value", 2.0**126, 2.0**126),
    Known("hardswish_with_a_scalar_tail", "hardswish", "bf16", "depends-on-layout", "derivative",
          3, 1),
    Known("tanh_by_stride", "tanh", "fp16", "depends-on-layout", "value", 0.25, 0.2449),
    Known("relu_flushing_inputs", "relu", "bf16", "flushed-subnormal", "derivative", 2.0**-133, 1),
    Known("tanh_flushing_outputs", "tanh", "fp16", "flushed-subnormal", "derivative", 6, 2.456e-5),
    Known("tanh_with_a_flipped_slope", "tanh", "fp16", "wrong-sign", "derivative", -2, 0.0707),
    Known("tanh_above_one", "tanh", "fp16", "out-of-range", "value", 200, 1),
    Known("tanh_with_a_seam", "tanh", "fp16", "not-monotone", "value", 3, 0.995),
    Known("relu_with_a_wild_kink", "relu", "fp16", "out-of-range", "derivative", 0, 0),
]
# fmt: on


@pytest.mark.parametrize("known", KNOWN_FAULTS, ids=lambda known: known.kernel)
def test_each_fault_is_named_and_reproduced(known):
    activation = get_activation(known.activation, known.fmt)
    assert correct_result(activation, known.of, known.x) == activation.format.round(known.right)

    findings = audit_of(known.activation, known.fmt, known.kernel)
    fault = by_kind(findings.faults)[known.kind, known.of]
    assert findings.status == 1
    assert any(low <= known.x <= high for low, high in fault.ranges)
    assert fault.expected == correct_result(activation, known.of, fault.x)
    assert len(summary(findings)) <= 24

    assert "fpcheck" not in fault.reproducer
    with pytest.raises(AssertionError, match=f"^{known.of}"):
        run_here(fault.reproducer)


@pytest.mark.parametrize(
    "kernel", ["tanh_by_stride", "tanh_above_one", "tanh_with_a_seam", "tanh_slope_from_output"]
)
def test_a_reproducer_passes_once_the_kernel_is_mended(kernel):
    program = audit_of("tanh", "fp16", kernel).faults[0].reproducer
    with pytest.raises(AssertionError):
        run_here(program)
    run_here(program.replace(kernel, "good_tanh"))


@pytest.mark.parametrize(
    ("kernel", "name", "fmt", "kind", "of", "count"),
    [
        ("gelu_tanh_with_a_narrow_square", "gelu_tanh", "fp16", "nan", "derivative", 18_114),
        ("hardswish_dividing_last", "hardswish", "bf16", "overflow", "value", 341),
        ("relu_flushing_inputs", "relu", "bf16", "flushed-subnormal", "derivative", 127),
        ("relu_flushing_inputs", "relu", "bf16", "flushed-subnormal", "value", 127),
    ],
)
def test_counts_are_exact(kernel, name, fmt, kind, of, count):
    assert by_kind(audit_of(name, fmt, kernel).faults)[kind, of].count == count


def test_conventions_are_reported_without_failing():
    findings = audit_of("hardswish", "bf16", "hardswish_with_inner_slopes")
    assert findings.status == 0
    assert by_kind(findings.remarks)["kink", "derivative"].count == 2

    findings = audit_of("relu", "fp16", "relu_keeping_minus_zero")
    zero = by_kind(findings.remarks)["sign-of-zero", "value"]
    assert (findings.status, zero.count, math.copysign(1, zero.got)) == (0, 1, -1)


def test_max_ulps_sets_what_fails():
    usual = audit_of("tanh", "fp16", "tanh_with_a_seam")
    assert list(by_kind(usual.faults)) == [("not-monotone", "value")]
    assert by_kind(usual.remarks)["last-bit", "value"].count == 767

    strict = audit_of("tanh", "fp16", "tanh_with_a_seam", max_ulps=0)
    assert by_kind(strict.faults)["beyond-max-ulps", "value"].count == 767
    assert audit_of("tanh", "fp16", "tanh_with_a_seam", max_ulps=2).faults == []


def test_the_search_climbs_past_what_the_survey_saw():
    findings = audit_of("tanh", "fp32", "tanh_with_a_narrow_bump")
    fault = by_kind(findings.faults)["beyond-max-ulps", "value"]
    assert fault.survey.ulps < 90 < 100 <= fault.ulps
    assert abs(fault.x - 0.7) < 3e-6


def test_the_search_finds_where_a_fault_starts():
    findings = audit_of("elu", "fp32", "elu_with_both_branches")
    first_bad = by_kind(findings.faults)["nan", "derivative"].x
    last_good = float(np.nextafter(np.float32(first_bad), np.float32(0)))
    with np.errstate(over="ignore"):
        assert np.isfinite(np.float32(math.exp(last_good)))
        assert np.isinf(np.float32(math.exp(first_bad)))


def test_the_shards_of_a_sweep_add_up_to_every_input():
    def relu_with_one_nan(x):
        return np.where(x == 1.0009765625, np.nan, np.maximum(x, 0))

    def sweep(*shard):
        return audit("relu", "e8m11", implementation=relu_with_one_nan, theorems=False, sweep=shard)

    whole = sweep(1, 1)
    assert whole.results[-1].cases == 2**20 - 2**12
    (fault,) = whole.faults
    assert (fault.kind, fault.count, fault.x) == ("nan", 1, 1.0009765625)

    shard_results = [sweep(number, 3).results[-1] for number in (1, 2, 3)]
    assert sum(result.cases for result in shard_results) == 2**20 - 2**12
    assert sorted(result.verdict for result in shard_results) == ["refuted", "sampled", "sampled"]


def test_a_shard_of_float32():
    findings = audit_of("tanh", "fp32", "tanh_slope_from_output", sweep=(4000, 8000))
    assert findings.results[-1].cases == 2 * 2**18
    assert by_kind(findings.faults)["beyond-max-ulps", "derivative"].count > 2**17


@pytest.mark.parametrize(
    ("kernel", "fmt", "options"),
    [
        ("relu_losing_the_end_of_large_arrays", "fp16", {}),
        ("relu_losing_the_end_of_large_arrays", "fp32", {}),
        ("relu_losing_the_end_of_large_arrays", "fp32", {"sweep": (12000, 16320)}),
        ("relu_leaking_from_a_neighbour", "e5m2", {}),
        ("relu_leaking_from_a_neighbour", "fp32", {}),
    ],
)
def test_a_fault_that_copies_of_its_input_do_not_show_is_reproduced(kernel, fmt, options):
    faults = audit_of("relu", fmt, kernel, **options).faults
    assert any("unpack" in fault.reproducer for fault in faults)
    for fault in faults:
        with pytest.raises(AssertionError, match=r"^value"):
            run_here(fault.reproducer)
        run_here(fault.reproducer.replace(f"faulty_kernels.{kernel}", "lambda x: np.maximum(x, 0)"))
