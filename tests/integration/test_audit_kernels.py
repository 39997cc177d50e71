"""Right kernels in every format, kernels in torch and jax, and stand-alone reproducers."""

import numpy as np
import pytest
from audit_fixtures import (  # noqa: F401
    few_layouts,
    keep_layouts,
    no_short_runs,
    no_worker_process,
    run_alone,
    run_here,
)
from locations import HELPERS

from fpcheck.audit import audit
from fpcheck.reference import BadInput
from fpcheck.reference.activations.samples import landmarks


def audit_kernel(activation, fmt, kernel):
    return audit(activation, fmt, implementation=kernel, theorems=False, seconds=120)


@pytest.mark.usefixtures("few_layouts", "no_worker_process")
@pytest.mark.parametrize("fmt", ["e4m3", "e4m3fn", "e5m2fnuz", "e6m4", "fp16", "bf16", "fp32"])
def test_a_right_kernel_passes(fmt):
    findings = audit_kernel("tanh", fmt, "faulty_kernels:good_tanh")
    verdict = "sampled" if fmt == "fp32" else "exhausted"
    assert (findings.status, findings.faults) == (0, [])
    assert [result.verdict for result in findings.results] == [verdict, verdict, verdict]


@pytest.mark.usefixtures("few_layouts", "no_short_runs")
@pytest.mark.parametrize("fmt", ["bf16", "fp32"])
def test_a_worker_process_finds_a_fault_and_a_fresh_interpreter_reproduces_it(fmt, monkeypatch):
    monkeypatch.chdir(HELPERS)
    (fault,) = audit_kernel("relu", fmt, "faulty_kernels:relu_with_a_wild_kink").faults
    assert (fault.x, fault.got, fault.expected) == (0, 7, 0)
    assert run_alone(fault.reproducer).startswith("AssertionError: derivative")


def assert_is_plausible(findings):
    """Which faults a framework has moves with its version, but it is roughly right near 1."""
    statements = [result.statement for result in findings.results]
    assert statements == ["rounding", "kernel-value", "kernel-derivative"]
    seen = findings.comparison.seen
    near_one = np.abs(seen.x - 1) < 0.5
    assert np.abs(seen.got[:, near_one] / seen.expected[:, near_one] - 1).max() < 0.05


@pytest.mark.usefixtures("few_layouts", "no_worker_process")
@pytest.mark.parametrize(
    ("activation", "fmt", "kernel"),
    [
        ("gelu_tanh", "fp16", "jax:nn.gelu"),
        ("gelu_tanh", "bf16", "torch:nn.GELU(approximate='tanh')"),
        ("tanh", "fp16", "torch:torch.tanh"),
    ],
)
def test_the_gravest_fault_of_a_real_kernel_reproduces(activation, fmt, kernel):
    pytest.importorskip(kernel.partition(":")[0])
    findings = audit_kernel(activation, fmt, kernel)
    assert_is_plausible(findings)
    for fault in findings.faults[:1]:
        with pytest.raises(AssertionError):
            run_here(fault.reproducer)


@pytest.mark.usefixtures("few_layouts")
def test_jax_in_float64():
    """This changes a global setting of jax, so the kernel and its reproducer get own processes."""
    pytest.importorskip("jax")
    findings = audit_kernel("gelu", "fp64", "jax:jax.nn.gelu(approximate=False)")
    assert_is_plausible(findings)
    for fault in findings.faults[:1]:
        assert run_alone(fault.reproducer).startswith("AssertionError")


@pytest.mark.usefixtures("no_worker_process")
@pytest.mark.parametrize(
    ("kernel", "family", "kind", "of"),
    [
        ("torch_relu(fault='width')", "matrix widths", "depends-on-layout", "derivative"),
        ("torch_relu(fault='upstream')", "strides", "depends-on-upstream", "derivative"),
        ("jax_relu_at_length_24", "lengths", "depends-on-layout", "value"),
    ],
)
def test_inconsistent_kernels_in_frameworks(keep_layouts, monkeypatch, kernel, family, kind, of):  # noqa: F811
    framework = kernel.partition("_")[0]
    pytest.importorskip(framework)
    part = slice(20, 40) if framework == "torch" else slice(20, 25)
    keep_layouts(family, part=part)
    monkeypatch.setattr("fpcheck.audit.function.sample_inputs", landmarks)

    findings = audit_kernel("relu", "float16", f"{framework}:faulty_kernels.{kernel}")
    assert {fault.kind for fault in findings.faults} == {kind}
    assert findings.faults[0].of == of
    with pytest.raises(AssertionError, match=of):
        run_here(findings.faults[0].reproducer)


@pytest.mark.usefixtures("few_layouts", "no_short_runs")
def test_torch_in_a_worker_process(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(HELPERS)
    findings = audit_kernel("relu", "bf16", "torch:faulty_kernels.torch_relu(fault='upstream')")
    assert [fault.kind for fault in findings.faults] == ["depends-on-upstream"]


@pytest.mark.parametrize(
    ("source", "names_the_extra"),
    [
        ("import sys; sys.modules['torch'] = None; import torch", True),
        ("raise ValueError(\"No module named 'torch'\")", False),
    ],
)
def test_only_a_missing_framework_gets_the_hint_to_install_it(
    tmp_path, monkeypatch, source, names_the_extra
):
    (tmp_path / "mine.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadInput, match="does not load") as refusal:
        audit_kernel("relu", "fp16", "torch:mine:kernel")
    assert ("install fpcheck's torch extra" in str(refusal.value)) == names_the_extra
