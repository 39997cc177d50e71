"""The audit of a cast names each planted fault and no other, and passes sound kernels."""

from functools import partial

import cast_kernels as kernels
import ml_dtypes
import numpy as np
import pytest
from cast_kernels import E4M3, E5M2, FP4, mx

from fpcheck.audit import audit
from fpcheck.audit.casts import layouts
from fpcheck.reference import get_format


@pytest.fixture(autouse=True)
def _with_a_smaller_large_array(monkeypatch, small_large_shapes):
    monkeypatch.setattr(layouts, "LARGE", 2**14)


def audited(kernel, output, format="float32", **options):
    return audit("cast", format, output=output, implementation=kernel, **options)


def run_program(fault, kernel):
    with np.errstate(all="ignore"):
        exec(fault.reproducer, {"kernel": kernel})


def rounded_by(output, *arguments, **keywords):
    return lambda x: get_format(output).round(x, *arguments, **keywords)


def astype(dtype):
    return lambda x: x.astype(dtype)


@pytest.mark.parametrize(
    ("kernel", "output", "kind", "note"),
    [
        (kernels.bfloat16_by_bits, "bfloat16", "lost-nan", ""),
        (kernels.truncated_bfloat16, "bfloat16", "truncation", "--rounding toward-zero"),
        (kernels.ties_away_bfloat16, "bfloat16", "ties-away", "--rounding nearest-away"),
        (kernels.ties_inward_bfloat16, "bfloat16", "wrong-tie", ""),
        (kernels.flushing_bfloat16, "bfloat16", "flushed-subnormal", "--ignore"),
        (kernels.truncating_tail_bfloat16, "bfloat16", "depends-on-layout", ""),
        (kernels.e4m3_through_float16, "e4m3fn", "double-rounding", "rounded to float16"),
        (kernels.e4m3_through_bfloat16, "e4m3fn", "double-rounding", "rounded to bfloat16"),
        (kernels.e4m3_without_sticky_bit, "e4m3fn", "double-rounding", "cut to bfloat16"),
        (kernels.saturating_e4m3, "e4m3fn", "saturation", "--saturate"),
        (kernels.saturating_e5m2, "e5m2", "saturation", "--saturate"),
        (kernels.e4m3_that_overflows_early, "e4m3fn", "overflow", ""),
        (astype(E4M3), "e4m3fn_sat", "no-saturation", "leave out --saturate"),
        (np.copy, "e5m2", "not-in-format", ""),
        (lambda x: np.abs(x).astype(FP4), "fp4", "wrong-sign", ""),
        (rounded_by("fp4", "up"), "fp4", "other-rounding-mode", "--rounding up"),
        (partial(mx, rule="rceil"), "mxfp4", "wrong-block-scale", "--scale-rule rceil"),
        (partial(mx, element=E5M2, rule="even"), "mxfp8_e5m2", "wrong-block-scale", "rule even"),
        (partial(mx, shift=1), "mxfp4", "wrong-block-scale", "2 times those of floor"),
        (partial(mx, shift=-3), "mxfp4", "wrong-block-scale", "none of the four"),
        (partial(mx, element=E4M3, clips=False), "mxfp8_e4m3", "no-saturation", "±448"),
        (partial(mx, element=E4M3, maximum=np.nanmax), "mxfp8_e4m3", "partial-nan-block", ""),
        (partial(mx, via=ml_dtypes.bfloat16), "mxfp4", "double-rounding", "to bfloat16"),
        (rounded_by("mxfp4", "nearest-away"), "mxfp4", "ties-away", ""),
    ],
)
def test_a_fault_is_named_and_its_program_shows_it(kernel, output, kind, note):
    found = audited(partial(kernel), output)  # a program lets us replace a kernel without a name
    assert (found.status, [fault.kind for fault in found.faults]) == (1, [kind])
    (fault,) = found.faults
    assert note in (fault.note or "")
    with pytest.raises(AssertionError, match="becomes"):
        run_program(fault, kernel)
    run_program(fault, rounded_by(output))


@pytest.mark.parametrize(
    ("kernel", "note"),
    [(partial(mx, size=16), "for 16 elements"), (kernels.fp4_with_float_scale, "no power of two")],
)
def test_scales_of_another_kind_are_described(kernel, note):
    notes = {fault.kind: fault.note for fault in audited(kernel, "mxfp4").faults}
    assert note in notes["wrong-block-scale"]


def test_two_faults_of_one_kernel_are_both_named():
    found = audited(rounded_by("mxfp4", "toward-zero", scale_rule="rceil"), "mxfp4")
    assert {fault.kind for fault in found.faults} == {"truncation", "wrong-block-scale"}


def test_a_scale_from_rounded_inputs_is_double_rounding():
    found = audited(lambda x: mx(x.astype(ml_dtypes.bfloat16)), "mxfp4", range=(-1e9, 1e9))
    assert [fault.kind for fault in found.faults] == ["double-rounding"]


def test_stochastic_rounding_fails_with_a_warning_about_its_kinds():
    rng = np.random.default_rng(0)
    found = audited(lambda x: (x * rng.uniform(0.9, 1.1, x.shape)).astype(E5M2), "e5m2", "e4m3fn")
    assert found.status == 1
    assert any("stochastic" in sentence for sentence in found.coverage)


def test_a_large_array_is_checked(monkeypatch):
    monkeypatch.setattr(layouts, "LARGE", 2**17)
    (fault,) = audited(kernels.truncating_when_large_bfloat16, "bfloat16", range=(1, 2)).faults
    assert fault.kind == "depends-on-layout"
    with pytest.raises(AssertionError, match="becomes"):
        run_program(fault, kernels.truncating_when_large_bfloat16)


def test_a_short_last_block_is_checked():
    def kernel(x):
        whole = x.shape[-1] // 32 * 32
        return np.concatenate([mx(x[..., :whole]), x[..., whole:]], axis=-1)

    assert [fault.kind for fault in audited(kernel, "mxfp4").faults] == ["depends-on-layout"]


def test_a_program_keeps_the_neighbours_that_a_fault_needs():
    for fault in audited(kernels.fp4_with_swapped_nibbles, "fp4", "float16").faults:
        with pytest.raises(AssertionError, match="becomes"):
            run_program(fault, kernels.fp4_with_swapped_nibbles)


@pytest.mark.parametrize(
    ("output", "x", "wrong", "right"),
    [("e5m2", 9, 10, 8), ("e4m3fn", 1.0625001, 1, 1.125), ("fp4", 2.5, 3, 2)],
)
def test_a_kernel_that_is_wrong_at_one_input_is_caught(output, x, wrong, right):
    x = np.float32(x)
    found = audited(lambda inputs: np.where(inputs == x, wrong, rounded_by(output)(inputs)), output)
    fault = found.faults[0]
    assert (fault.x, fault.got, fault.expected) == (x, wrong, right)


def test_a_widening_cast_that_flushes_is_caught():
    def kernel(x):
        return np.where(np.abs(x) < 2.0**-14, x * 0, x).astype(np.float32)

    (fault,) = audited(kernel, "float32", "float16").faults
    assert (fault.kind, fault.count) == ("flushed-subnormal", 2 * 1023)


def test_float64_through_float32_is_double_rounding():
    found = audited(lambda x: x.astype(np.float32).astype(E5M2), "e5m2", "float64")
    assert "rounded to float32" in found.faults[0].note


def test_a_sweep_finds_an_input_that_the_survey_lacks():
    def kernel(x):
        return np.where(x.view(np.uint32) == 0x3F81_2345, 2, x).astype(E5M2)

    assert audited(kernel, "e5m2").status == 0
    found = audited(kernel, "e5m2", sweep=(1, 1), range=(1, 1.125))
    (fault,) = found.faults
    assert (fault.count, fault.details["bits"]) == (1, "0x3f812345")
    assert found.scope == f"all {2**20 + 1:,} inputs"


def test_the_last_shard_of_a_sweep_has_the_last_nans():
    def kernel(x):
        return np.where(x.view(np.uint32) == 0xFFFF_FFFE, 0, x).astype(E5M2)

    (fault,) = audited(kernel, "e5m2", sweep=(2**16, 2**16)).faults
    assert (fault.kind, fault.details["bits"]) == ("lost-nan", "0xfffffffe")


@pytest.mark.parametrize(
    ("kernel", "output", "options"),
    [
        (kernels.sound_bfloat16, "bfloat16", {}),
        (rounded_by("fp4", "to-odd"), "fp4", {"rounding": "to-odd"}),
        (kernels.saturating_e4m3, "e4m3fn_sat", {}),
        (kernels.saturating_e5m2, "e5m2", {"saturate": True}),
        (kernels.saturating_e4m3, "e4m3fn", {"range": (-448, 448)}),
        (kernels.e4m3_through_float16, "e4m3fn", {"ignore": "double-rounding"}),
        (lambda x: x.astype(E4M3).astype(np.float64), "e4m3fn", {}),
        (astype(ml_dtypes.float8_e4m3fnuz), "e4m3fnuz", {"format": "bfloat16"}),
        (astype(np.float32), "float32", {"format": "e8m0"}),
        (mx, "mxfp4", {"range": (0.5, 100)}),
        (partial(mx, element=ml_dtypes.float6_e2m3fn), "mxfp6_e2m3", {"format": "e5m2"}),
        (partial(mx, element=ml_dtypes.float6_e3m2fn), "mxfp6_e3m2", {"vectors_only": True}),
        (partial(mx, element=E4M3, rule="rceil"), "mxfp8_e4m3", {"scale_rule": "rceil"}),
    ],
)
def test_a_sound_kernel_passes(kernel, output, options):
    found = audited(kernel, output, **options)
    assert (found.status, found.faults) == (0, [])
