"""The audit finds each kind of fault, names it, and reproduces it."""

import math
import subprocess
import sys

import faulty_kernels
import numpy as np
import pytest
from few_layouts import few_layouts  # noqa: F401
from locations import HELPERS

from fpcheck.audit import audit, summary
from fpcheck.reference import get_activation


def examine(activation, fmt, kernel, **options):
    kernel = getattr(faulty_kernels, kernel)
    return audit(activation, fmt, implementation=kernel, theorems=False, **options)


def kinds(faults):
    return {(it.kind, it.of): it for it in faults}


def covers(fault, x):
    return any(low <= x <= high for low, high in fault.ranges)


def reproduce(fault):
    command = [sys.executable, "-c", fault.reproducer]
    return subprocess.run(command, cwd=HELPERS, capture_output=True, text=True)


# Kernel, activation, format, kind, quantity, an input with the fault, and the right answer there.
FIELD = [
    ("gelu_by_one_plus_erf", "gelu", "fp32", "lost-tail", "value", -6, -5.9195259e-9),
    (
        "tanh_slope_from_output",
        "tanh",
        "fp32",
        "lost-tail",
        "derivative",
        -9.010913848876953,
        5.9604584e-8,
    ),
    ("elu_slope_by_expm1", "elu", "fp64", "lost-tail", "derivative", -40, 4.248354255291589e-18),
    ("elu_with_both_branches", "elu", "fp32", "nan", "derivative", 100, 1),
    ("gelu_tanh_by_exponentials", "gelu_tanh", "bf16", "nan", "value", 10.5, 10.5),
    ("gelu_tanh_with_a_narrow_square", "gelu_tanh", "fp16", "nan", "derivative", 147.875, 1),
    ("hardswish_dividing_last", "hardswish", "bf16", "overflow", "value", 2.0**126, 2.0**126),
    ("hardswish_with_a_scalar_tail", "hardswish", "bf16", "depends-on-layout", "derivative", 3, 1),
    ("tanh_by_stride", "tanh", "fp16", "depends-on-layout", "value", 0.25, 0.2449),
    ("relu_flushing_inputs", "relu", "bf16", "flushed-subnormal", "derivative", 2.0**-133, 1),
    ("tanh_flushing_outputs", "tanh", "fp16", "flushed-subnormal", "derivative", 6, 2.456e-5),
    ("tanh_with_a_flipped_slope", "tanh", "fp16", "wrong-sign", "derivative", -2, 0.0707),
    ("tanh_above_one", "tanh", "fp16", "out-of-range", "value", 200, 1),
    ("tanh_with_a_seam", "tanh", "fp16", "not-monotone", "value", 3, 0.995),
    ("relu_with_a_wild_kink", "relu", "fp16", "out-of-range", "derivative", 0, 0),
]


@pytest.mark.parametrize("row", FIELD, ids=lambda row: row[0])
def test_each_fault_is_named_and_reproduced(row, monkeypatch):
    kernel, name, fmt, kind, of, x, right = row
    activation = get_activation(name, fmt)
    assert activation.at(x)[of == "derivative"] == activation.format.round(right)
    monkeypatch.chdir(HELPERS)
    found = audit(name, fmt, implementation=f"faulty_kernels:{kernel}", theorems=False)
    fault = kinds(found.faults)[kind, of]
    assert (found.status, covers(fault, x)) == (1, True)
    assert fault.expected == activation.at(fault.x)[of == "derivative"]
    assert "fpcheck" not in fault.reproducer
    assert reproduce(fault).stderr.splitlines()[-1].startswith(f"AssertionError: {of}")
    assert len(summary(found)) <= 24


@pytest.mark.parametrize(
    "kernel", ["tanh_by_stride", "tanh_above_one", "tanh_with_a_seam", "tanh_slope_from_output"]
)
def test_a_reproducer_passes_once_the_kernel_is_mended(kernel, monkeypatch):
    monkeypatch.chdir(HELPERS)
    found = audit("tanh", "fp16", implementation=f"faulty_kernels:{kernel}", theorems=False)
    mended = found.faults[0].reproducer.replace(kernel, "good_tanh")
    assert subprocess.run([sys.executable, "-c", mended]).returncode == 0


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
    assert kinds(examine(name, fmt, kernel).faults)[kind, of].count == count


@pytest.mark.parametrize("fmt", ["e4m3", "e4m3fn", "e5m2fnuz", "e6m4", "fp16", "bf16", "fp32"])
def test_a_right_kernel_passes(fmt):
    found = examine("tanh", fmt, "good_tanh")
    verdict = "sampled" if fmt == "fp32" else "exhausted"
    assert (found.status, found.faults) == (0, [])
    assert [it.verdict for it in found.results] == [verdict] * 3


def test_conventions_are_reported_without_failing():
    found = examine("hardswish", "bf16", "hardswish_with_inner_slopes")
    assert (found.status, kinds(found.remarks)["kink", "derivative"].count) == (0, 2)
    found = examine("relu", "fp16", "relu_keeping_minus_zero")
    zero = kinds(found.remarks)["sign-of-zero", "value"]
    assert (found.status, zero.count, math.copysign(1, zero.got)) == (0, 1, -1)


def test_max_ulps_sets_what_fails():
    strict, usual, loose = (
        examine("tanh", "fp16", "tanh_with_a_seam", max_ulps=n) for n in (0, 1, 2)
    )
    last_bit = kinds(usual.remarks)["last-bit", "value"]
    assert kinds(strict.faults)["beyond-max-ulps", "value"].count == last_bit.count == 767
    assert (list(kinds(usual.faults)), loose.faults) == ([("not-monotone", "value")], [])


def test_the_search_climbs_past_what_the_survey_saw():
    fault = kinds(examine("tanh", "fp32", "tanh_with_a_narrow_bump").faults)[
        "beyond-max-ulps", "value"
    ]
    assert fault.survey.ulps < 90 < 100 <= fault.ulps
    assert abs(fault.x - 0.7) < 3e-6


def test_the_search_finds_where_a_fault_starts():
    fault = kinds(examine("elu", "fp32", "elu_with_both_branches").faults)["nan", "derivative"]
    with np.errstate(over="ignore"):
        last_good, first_bad = np.exp(
            np.array([np.nextafter(np.float32(fault.x), 0), fault.x], float)
        ).astype(np.float32)
    assert (np.isfinite(last_good), np.isinf(first_bad)) == (True, True)


def test_the_shards_of_a_sweep_add_up_to_every_input():
    def holed(x):
        return np.where(x == 1.0009765625, np.nan, np.maximum(x, 0))

    def sweep(*shard):
        return audit("relu", "e8m11", implementation=holed, theorems=False, sweep=shard)

    whole, parts = sweep(1, 1), [sweep(k, 3) for k in (1, 2, 3)]
    assert whole.results[-1].cases == sum(it.results[-1].cases for it in parts) == 2**20 - 2**12
    assert [(it.kind, it.count, it.x) for it in whole.faults] == [("nan", 1, 1.0009765625)]
    assert sorted(it.results[-1].verdict for it in parts) == ["refuted", "sampled", "sampled"]


def test_a_shard_of_float32():
    found = examine("tanh", "fp32", "tanh_slope_from_output", sweep=(4000, 8000))
    assert found.results[-1].cases == 2 * 2**18
    assert kinds(found.faults)["beyond-max-ulps", "derivative"].count > 2**17


@pytest.mark.parametrize(
    ("name", "fmt", "implementation"),
    [
        ("gelu_tanh", "fp16", "jax:nn.gelu"),
        ("gelu", "fp64", "jax:jax.nn.gelu(approximate=False)"),
        ("gelu_tanh", "bf16", "torch:nn.GELU(approximate='tanh')"),
        ("tanh", "fp16", "torch:torch.tanh"),
    ],
)
def test_real_frameworks(name, fmt, implementation):
    """Which faults they have moves with the version. Each must be real, and last bits the rule."""
    pytest.importorskip(implementation.partition(":")[0])
    found = audit(name, fmt, implementation=implementation, theorems=False, seconds=120)
    assert [it.statement for it in found.results[1:]] == ["kernel-value", "kernel-derivative"]
    seen = found.comparison.seen
    ordinary = np.abs(seen.x - 1) < 0.5
    assert np.abs(seen.got[:, ordinary] / seen.expected[:, ordinary] - 1).max() < 0.05
    for fault in found.faults[:1]:
        assert "AssertionError" in reproduce(fault).stderr
