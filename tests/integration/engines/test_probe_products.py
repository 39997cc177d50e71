"""The probe's experiments on raw products measure what a matmul was made to do."""

import json

import numpy as np
import pytest
from broken_matmuls import BROKEN
from sample_kernels import Kernel

from fpcheck.conformance import large
from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.probe import validation
from fpcheck.conformance.probe.activation_errors import UnboundedError, activation_error
from fpcheck.conformance.probe.products.findings import ProductFindings
from fpcheck.conformance.probe.products.models import ModelSearch
from fpcheck.conformance.probe.products.operands import find_narrowing
from fpcheck.conformance.probe.products.outputs import find_output
from fpcheck.conformance.probe.products.splits import find_split
from fpcheck.conformance.probe.products.survey import survey_products
from fpcheck.conformance.scope import EngineScope
from fpcheck.engines import probe
from fpcheck.reference import Arithmetic, BadInput, get_activation, get_format, matmul
from fpcheck.reference.matmuls.allowed import usual_arithmetic

FLOAT32, TF32 = get_format("float32"), get_format("tf32")


def black_box(fmt, **declared):
    return lambda a, b: matmul(a, b, format=fmt, arithmetic=declared)


def survey_of(fmt, **declared):
    return survey_products(black_box(fmt, **declared), get_format(fmt))


@pytest.mark.parametrize("output", ["float32", "bfloat16", "float16", "float8_e4m3fn"])
def test_the_output_is_read_off_the_values(output):
    multiply = black_box("e4m3fn", accumulator="float32", output=output)
    assert find_output(multiply, get_format("e4m3fn")) == get_format(output)


def test_the_output_shows_even_where_products_have_few_bits():
    multiply = black_box("float4_e2m1fn", accumulator="float32", output="float32")
    assert find_output(multiply, get_format("float4_e2m1fn")) == FLOAT32


def test_a_stated_output_must_hold_the_results():
    multiply, half = black_box("float16", output="float32"), get_format("float16")
    with pytest.raises(BadInput, match="the output is given as float16"):
        find_output(multiply, half, stated=half)


@pytest.mark.parametrize(
    ("operands", "mode"),
    [
        ("tf32", "toward-zero"),
        ("float16", "nearest-even"),
        ("bfloat16", "nearest-away"),
        ("e4m3fn", "nearest-even"),
        ("e5m2", "up"),
    ],
)
def test_operands_and_their_rounding(operands, mode):
    multiply = black_box("float32", operands=operands, operand_rounding=mode)
    narrowing = find_narrowing(multiply, FLOAT32, FLOAT32)
    assert (narrowing.format, narrowing.rounding) == (get_format(operands), mode)
    assert narrowing.is_everywhere


def test_operands_that_lose_range_alone():
    fmt = get_format("bfloat16")
    narrowing = find_narrowing(black_box(fmt, accumulator="float32", operands="float16"), fmt, fmt)
    assert (narrowing.format.name, narrowing.rounding) == ("float16", "nearest-even")


def test_operands_that_are_narrowed_in_large_shapes_only():
    entry = {"terms": (50, None), "batch": (20, None), "operands": TF32.name}
    survey = survey_of("float32", when=[entry])
    assert survey.narrowing.least == (20, 50, 1)
    assert next(survey.declared(survey.around(FLOAT32))) == Arithmetic(when=[entry])


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"split_k": 3}, (3, None, 1, "float32")),
        ({"split_size": 384, "partials": "bfloat16"}, (None, 384, 1, "bfloat16")),
        ({"terms": (1500, None), "split_k": 8, "partials": "float16"}, (8, None, 1500, "float16")),
    ],
    ids=str,
)
def test_split_sums(entry, expected):
    survey = survey_of("float16", output="float32", when=[entry])
    split = find_split(survey.box, survey.window)
    assert (split.parts, split.size, split.first, split.partials.name) == expected
    assert not split.is_added_narrowly or split.partials == FLOAT32


@pytest.mark.parametrize("partials", ["bfloat16", "float32"])
def test_the_start_of_a_split_into_whole_tiles_is_found(partials):
    def multiply(a, b):
        split = {"split_size": -(-len(b) // 256) * 64, "partials": partials}
        return black_box("float32", order="lanes(8, tree)", **split if len(b) >= 1024 else {})(a, b)

    survey = survey_products(multiply, FLOAT32)
    assert find_split(survey.box, survey.window).first == 1024


def test_partial_sums_that_are_narrow_in_long_sums_only():
    declared = {"split_k": 4, "when": [{"terms": (999, None), "split_k": 4, "partials": "float16"}]}
    survey = survey_of("float32", **declared)
    split = find_split(survey.box, survey.window)
    assert split.applied_to(Arithmetic(), FLOAT32) == Arithmetic(**declared)


def test_a_narrow_total_is_not_taken_for_narrow_partial_sums():
    def multiply(a, b):
        with np.errstate(all="ignore"):
            return np.float64(BROKEN["float16_between_blocks"](np.float16(a), np.float16(b)))

    survey = survey_products(multiply, get_format("float16"))
    split = find_split(survey.box, survey.window)
    assert (split.size, split.partials.name, split.is_added_narrowly) == (32, "float16", True)


@pytest.mark.parametrize("order", ["left-to-right", "right-to-left", "lanes(8, tree)"])
def test_ieee_sums_show_no_block_and_no_split(order):
    survey = survey_of("bfloat16", accumulator="float32", order=order)
    assert (survey.narrowing, survey.block) == (None, None)
    assert find_split(survey.box, survey.window) is None


def test_a_unit_that_is_in_no_table():
    step = {"block_size": 12, "alignment_bits": 20, "block_rounding": "down", "block_bits": 21}
    survey = survey_of("float16", output="float32", **step)
    search = ModelSearch(survey, survey.around(FLOAT32), split=None)
    assert search.fused == Arithmetic(accumulator="float32", output="float32", bias="first", **step)
    assert search.matches == []


@pytest.mark.parametrize(
    ("fmt", "accumulator", "named"),
    [
        ("float16", "float16", "v100"),
        ("float32", "float32", "a100, a2, ada, l40s"),
        ("e4m3fn", "float32", "h100, h200"),
        ("bfloat16", "float32", "mi300 (not checked against hardware)"),
        ("bfloat16", "float32", "amx (not checked against hardware)"),
    ],
)
def test_units_are_named_through_an_output_as_narrow_as_the_inputs(fmt, accumulator, named):
    survey = survey_of(fmt, unit=named.split()[0].rstrip(","), accumulator=accumulator)
    search = ModelSearch(survey, survey.around(FLOAT32), split=None)
    (match,) = search.matches
    findings = ProductFindings.of(search, match.arithmetic, is_function=True)
    assert f"Named model: {named}." in findings.sentences()
    assert match.unit.accumulator == accumulator


class RoundsToTf32(Kernel):
    def matmul(self, a, b):
        return np.float32(TF32.round(a)) @ np.float32(TF32.round(b))


class ReluOverflows(RoundsToTf32):
    def activate(self, activation, pre):
        return np.where(pre == 3, np.inf, activation.value(pre))


@pytest.mark.parametrize("declared", [{}, {"operands": "tf32"}], ids=str)
def test_an_activation_is_not_blamed_for_what_the_products_do(declared):
    relu, arithmetic = get_activation("relu", FLOAT32), Arithmetic(**declared)
    assert activation_error(Engine(RoundsToTf32), arithmetic, relu) == 0
    assert isinstance(activation_error(Engine(ReluOverflows), arithmetic, relu), UnboundedError)


class InexactRelu(RoundsToTf32):
    def activate(self, activation, pre):
        return np.float64(np.nextafter(np.float32(activation.value(pre)), np.float32(0)))


def test_an_error_of_one_ulp_shows_through_narrow_operands():
    relu, arithmetic = get_activation("relu", FLOAT32), Arithmetic(operands="tf32")
    assert activation_error(Engine(InexactRelu), arithmetic, relu) == 2  # doubled, as for a sample


def test_a_fault_that_no_network_shows_leaves_no_declaration(monkeypatch):
    monkeypatch.setattr(validation, "PLANS", [])
    monkeypatch.setattr(validation, "FAMILIES", ["ties"])
    engine = Engine(BROKEN["skips_zero_columns"], formats=["float32"])
    validator = validation.Validator(engine, [get_activation("relu", FLOAT32)], seed=0)
    best = validator.first_that_holds([usual_arithmetic(FLOAT32)])
    assert not best.holds
    assert "both operands hold ∞ or NaN" in best.outcomes[-1].result.note


def test_a_whole_probe_of_a_bare_function(monkeypatch, tmp_path):
    monkeypatch.setattr(large, "SECONDS_OF_A_RUN", 0)
    monkeypatch.setattr(validation, "PLANS", ["shapes"])
    declared = {"unit": "h100", "accumulator": "float32", "split_k": 4, "partials": "float16"}
    function, file = black_box("float16", **declared), tmp_path / "probe.json"
    found = probe(function, "float16", json_file=file)
    assert found.status == 0
    assert "# LOSES ACCURACY: partial sums are in float16" in "\n".join(found.summary())

    report = json.loads(file.read_text())
    assert report["units"] == ["h100", "h200", "b200"]
    keys = "block_size", "alignment_bits", "block_rounding", "split_k", "partials", "output"
    assert [report[key] for key in keys] == [16, 25, "toward-zero", 4, "float16", "float16"]
    facts = Engine(function, formats=["float16"]).facts
    from_file, stated = (EngineScope(facts, ["float16"], (), given) for given in (file, declared))
    assert from_file.arithmetic(found.format) == stated.arithmetic(found.format)
