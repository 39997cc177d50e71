"""The audit of two inputs passes sound kernels, and finds, names and reproduces each fault."""

from functools import cache

import gated_kernels
import pytest
from audit_fixtures import no_worker_process, run_here, summary_text  # noqa: F401
from gated_kernels import CLAMPED, GPT_OSS

from fpcheck.audit import audit
from fpcheck.audit.pairs import inputs

pytestmark = [
    pytest.mark.usefixtures("no_worker_process", "small_survey", "small_large_shapes"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # the programs run kernels that overflow
]


@pytest.fixture
def small_survey(monkeypatch):
    """In 16 bits, a quarter of the chosen values."""
    effort = inputs.Effort(values=2**10, chosen=12, scattered=2**10)
    monkeypatch.setattr(inputs, "effort_for", lambda request: effort)


@cache
def audit_of(formula, fmt, kernel, **options):
    """Several tests read the same audit."""
    return audit(formula, fmt, implementation=f"gated_kernels:{kernel}", **options)


def kinds_of(faults):
    return {fault.kind for fault in faults}


@pytest.mark.parametrize(
    ("formula", "fmt", "kernel"),
    [
        ("swiglu", "e5m2", "swiglu"),
        ("geglu", "float6_e3m2fn", "geglu"),
        ("reglu", "e4m3fn", "reglu"),
        ("swiglu", "e5m2", "rounds_the_factor"),
        ("swiglu", "float6_e3m2fn", "plain_float32"),
        (GPT_OSS, "float6_e3m2fn", "gpt_oss"),
        ("sqrt(x^2 + y^2)", "e5m2", "hypotenuse"),
    ],
)
def test_a_sound_kernel_passes_on_every_pair(formula, fmt, kernel):
    found = audit_of(formula, fmt, kernel)
    assert (found.status, found.faults) == (0, [])
    assert found.results[0].verdict == "exhausted"
    assert found.results[0].cases == (len(found.format.values()) + 1) ** 2  # with both zeros


def test_a_rounded_factor_passes_and_the_result_says_so():
    found = audit_of("swiglu", "e5m2", "rounds_the_factor")
    assert "rounded-factor" in kinds_of(found.remarks)
    assert "Kernels round σ(x) before they multiply" in summary_text(found)
    assert [result.statement for result in found.results] == [
        "kernel-value",
        "kernel-derivative-x",
        "kernel-derivative-y",
        "kernel-layout",
        "kernel-upstream",
    ]


@pytest.mark.parametrize("option", [{"fail_on": "rounded-factor"}, {"factor_format": "float32"}])
def test_a_rounded_factor_fails_on_request(option):
    assert audit_of("swiglu", "e5m2", "rounds_the_factor", range=(-16, 16), **option).status == 1
    assert audit_of("swiglu", "e5m2", "swiglu", range=(-16, 16), **option).status == 0


# fmt: off
BROKEN = [
    ("swiglu", "multiplies_the_inputs_first", {"overflow"}, "intermediate product x·y"),
    ("swiglu", "divides_infinities", {"nan"}, "it gives NaN"),
    ("swiglu", "swaps_the_inputs", {"swapped-inputs"}, "f(y, x)"),
    ("swiglu", "swaps_the_gradients", {"swapped-gradients"}, "It is the derivative in y"),
    ("swiglu", "truncates", {"truncation"}, "cut toward zero"),
    ("swiglu", "clips_the_output", {"saturation"}, "No result is above 96"),
    ("swiglu", "flushes", {"flushed-subnormal"}, "Subnormal results are 0"),
    ("swiglu", "ignores_the_upstream_gradient", {"depends-on-upstream"}, "upstream = "),
    ("swiglu", "drops_the_remainder", {"depends-on-layout"}, "which is element"),
    ("swiglu", "takes_x_for_contiguous", {"depends-on-layout"}, "which is element"),
    ("geglu", "loses_the_tail", {"lost-tail"}, "it gives 0"),
    ("geglu", "takes_the_tanh_form", {"other-activation"}, "the tanh form of GELU"),
    ("reglu", "clamps_unasked", {"undeclared-clamp"}, "It seems to clamp y at 7"),
    ("sqrt(x^2 + y^2)", "squares_in_the_format",
     {"overflow", "flushed-subnormal", "beyond-max-ulps"}, "it gives ∞"),
]
# fmt: on


@pytest.mark.parametrize(("formula", "kernel", "kinds", "words"), BROKEN)
def test_a_fault_is_named_and_its_program_shows_it(formula, kernel, kinds, words):
    found = audit_of(formula, "e5m2", kernel, range=(-512, 512))
    assert found.status == 1
    assert kinds_of(found.faults) == kinds
    assert words in summary_text(found)
    for fault in found.faults:
        with pytest.raises(AssertionError, match=r"^at x = "):
            run_here(fault.reproducer)


def test_a_program_passes_once_the_kernel_is_mended(monkeypatch):
    faults = audit_of("swiglu", "e5m2", "multiplies_the_inputs_first", range=(-512, 512)).faults
    monkeypatch.setattr(gated_kernels, "multiplies_the_inputs_first", gated_kernels.swiglu)
    assert faults
    for fault in faults:
        run_here(fault.reproducer)


@pytest.mark.parametrize(
    ("kernel", "quantities", "note"),
    [
        ("ignores_the_clamp_of_x", {"value"}, "It ignores the clamp of x at 7."),
        ("ignores_the_clamp_of_y", {"value"}, "It ignores the clamp of y at -7 and 7."),
        (
            "clamps_the_value_alone",
            {"derivative in x", "derivative in y"},
            "It ignores the clamp of x at 7.",
        ),
    ],
)
def test_an_ignored_clamp_is_grave(kernel, quantities, note):
    found = audit_of(CLAMPED, "float6_e3m2fn", kernel, range=(-28, 28))
    assert {(fault.kind, fault.severity) for fault in found.faults} == {("ignored-clamp", "grave")}
    assert {fault.of for fault in found.faults} == quantities
    assert note in [fault.note for fault in found.faults]


def test_a_clamp_of_the_product_admits_a_rounded_factor_and_no_other_level():
    formula, options = "clamp(swish(x)*y, -7, 7)", {"range": (-16, 64)}
    sound = audit_of(formula, "e5m2", "clamps_its_rounded_product", **options)
    assert sound.status == 0
    assert "rounded-factor" in kinds_of(sound.remarks)
    broken = audit_of(formula, "e5m2", "clamps_its_product_too_late", **options)
    assert {fault.of for fault in broken.faults} == {"value", "derivative in x", "derivative in y"}


def test_in_16_bits_the_survey_finds_an_intermediate_overflow():
    found = audit_of("swiglu", "float16", "multiplies_the_inputs_first", range=(1, 65504))
    overflow = next(fault for fault in found.faults if fault.kind == "overflow")
    assert overflow.severity == "grave"
    assert abs(overflow.inputs["x"] * overflow.inputs["y"]) > 65504 > abs(overflow.expected)


def test_in_16_bits_a_narrow_result_is_named():
    found = audit_of("swiglu", "float16", "keeps_eight_bits", range=(0.5, 4))
    assert kinds_of(found.faults) == {"narrow-output"}


def test_in_float32_a_pass_is_only_sampled():
    found = audit_of("swiglu", "float32", "rounds_the_factor", range=(-20, 20))
    assert found.status == 0
    assert {result.verdict for result in found.results} == {"sampled"}


def test_a_lost_tail_is_graded_where_y_is_one_and_its_growth_is_told():
    found = audit_of("swiglu", "e5m2", "loses_the_end_of_the_tail")
    assert [(fault.kind, fault.severity) for fault in found.faults] == [("lost-tail", "minor")]
    assert "a carried-error, of up to 4 in the value" in summary_text(found)
    strict = audit_of("swiglu", "e5m2", "loses_the_end_of_the_tail", fail_on="carried-error")
    assert (strict.faults[0].kind, strict.faults[0].severity) == ("carried-error", "grave")
