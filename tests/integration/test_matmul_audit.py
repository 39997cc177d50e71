"""`fpcheck audit matmul` as a user meets it: options, files, relations, limits and frameworks."""

import json
import shlex
import sys

import broken_matmuls
import pytest
from audit_fixtures import run_alone, run_here, summary_text
from broken_matmuls import BROKEN, SOUND, blas
from locations import HELPERS
from matmul_audits import USUAL, audit_of, on_shapes

from fpcheck.audit import KernelFailed, audit, audit_matmul
from fpcheck.audit.matmul import running
from fpcheck.cli import main
from fpcheck.reference import BadInput

SMALL = on_shapes((8, 24, 8))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


def command(line, kernel="blas"):
    implementation = f"{HELPERS}/broken_matmuls.py:{kernel}"
    return main(["audit", "matmul", "--implementation", implementation, *shlex.split(line)])


def test_a_failing_audit_writes_its_files_and_is_its_own_baseline(tmp_path, capsys):
    line = "--format float32 --shape 8,24,8 --only-shapes"
    files = "--json audit.json --html audit.html --reproducers programs"
    assert command(f"{line} {files}", "undeclared_tf32") == 1
    printed = capsys.readouterr().out
    assert "cut toward zero to tf32" in printed

    stored = json.loads((tmp_path / "audit.json").read_text())
    assert stored["version"] == 1
    assert [(result["statement"], result["verdict"]) for result in stored["results"]] == [
        ("matmul", "refuted")
    ]
    (fault,) = stored["faults"]
    assert (fault["kind"], fault["count"]) == ("narrow-operands", sum(fault["trials"].values()))
    assert float.fromhex(fault["got"]) == 1
    assert float.fromhex(fault["expected"]) == 1 + 2.0**-11
    assert "narrow-operands" in (tmp_path / "audit.html").read_text()
    program = (tmp_path / "programs" / "narrow_operands.py").read_text()
    assert run_alone(program) == "AssertionError: got 1.0, expected 1.00048828125"

    (option,) = [shlex.split(text) for text in printed.splitlines() if "--arithmetic" in text]
    assert audit_of(BROKEN["undeclared_tf32"], arithmetic=option[1], **SMALL).status == 0


def test_only_what_is_new_or_worse_fails_against_a_baseline():
    def against_it(function):
        found = audit_matmul("float16", implementation=function, baseline="old.json", **SMALL)
        return found.status, {change.subject: change.state for change in found.changes}

    def flushes_both(a, b):
        return broken_matmuls.flushes_inputs(a, b)

    old = BROKEN["flushes_weights"]
    audit_of(old, json_file="old.json", **SMALL)
    assert against_it(old) == (0, {"flushed-subnormals": "same"})
    assert against_it(blas) == (0, {"flushed-subnormals": "fixed"})
    assert against_it(flushes_both) == (1, {"flushed-subnormals": "worse"})
    status, states = against_it(BROKEN["nan_results_are_zero"])
    assert (status, states["lost-nan"]) == (1, "new")
    with pytest.raises(BadInput, match="its seed is 0, but this audit's is 1"):
        audit_of(old, baseline="old.json", seed=1, **SMALL)


@pytest.mark.parametrize(
    ("line", "status", "complaint"),
    [
        ("--max-ulps 1", 2, "--max-ulps is not for an audit of matmul; it is for "),
        (
            "--no-theorems",
            2,
            "--no-theorems is not for an audit of matmul",
        ),
        ("--shape 3,4", 2, "'3,4' is not M,K,N"),
        ("--shape 0,4,4", 2, "is not M,K,N"),
        ("--shape 100000,100000,1", 3, "past the limit of 67,108,864 numbers"),
        ("--shape 1,10000000,1", 3, "past the limit of 4,194,304 for one size"),
        ("--only-shapes", 2, "needs at least one --shape"),
        ("--effort nan", 2, "--effort must be a number"),
        ("--require speed", 2, "--require takes batch-invariance or repeatability"),
        ("--accumulator e4m3", 2, "does not hold every value of float16"),
        ("--arithmetic h900", 2, "is no file, and none of"),
        ("--arithmetic h100 --accumulator float64", 2, "and not in float64"),
        ("""--arithmetic '{"partials": "float16"}'""", 2, "contradicts itself"),
        ("""--arithmetic '{"bfloat16": {}}'""", 2, "is for bfloat16, and not for float16"),
        ("--arithmetic {oops", 2, "is not JSON"),
        ("--json nowhere/audit.json", 2, "does not exist"),
    ],
)
def test_a_bad_request_gets_one_line(line, status, complaint, capsys):
    assert command(f"--format float16 {line}") == status
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines())) == ("", 1)
    assert complaint in err


def test_options_of_a_matmul_are_refused_for_an_activation(capsys):
    assert main(["audit", "relu", "--format", "e4m3", "--shape", "2,2,2"]) == 2
    assert (
        "--shape is not for an audit of an activation; it is for matmul" in capsys.readouterr().err
    )
    with pytest.raises(BadInput, match="--sweep is not for an audit of matmul"):
        audit("matmul", "float16", implementation=blas, sweep=(1, 1))
    with pytest.raises(TypeError, match="unexpected keyword argument 'atoll'"):
        audit("matmul", "float16", implementation=blas, atoll=1)
    with pytest.raises(BadInput, match="needs an --implementation"):
        audit("matmul", "float16")


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (broken_matmuls.wide, "returns float32, but the results are to be float16"),
        (lambda a, b: blas(a, b)[:1], r"returned shape \(1, 16\) in place of \(16, 16\)"),
        (lambda a, b: blas(a, b).astype(int), "not of floats"),
        (lambda a, b: None, "returned None"),
        (lambda x: x, "raised TypeError"),
    ],
)
def test_what_is_no_matmul_of_these_formats_is_bad_input(function, complaint):
    with pytest.raises(BadInput, match=complaint):
        audit("matmul", "float16", implementation=function)


def test_a_kernel_that_refuses_the_first_call_is_told_of_only_shapes():
    with pytest.raises(KernelFailed, match="see --only-shapes"):
        audit_of(BROKEN["refuses_long_sums"], **on_shapes((2, 5000, 2)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_declaration_is_read_as_people_save_it(tmp_path, encoding):
    declared = USUAL | broken_matmuls.FLUSHING
    probed = {"version": 1, "results": [], "declaration": {"float16": declared}}
    for content in (declared, probed):
        (tmp_path / "declared.json").write_text(json.dumps(content), encoding)
        found = audit_of(BROKEN["flushes_weights"], arithmetic="declared.json", **SMALL)
        assert found.status == 0


def test_a_function_may_carry_its_declaration():
    def flushing(a, b):
        return broken_matmuls.flushes_weights(a, b)

    flushing.arithmetic = USUAL | broken_matmuls.FLUSHING
    assert audit_matmul("float16", implementation=flushing, **SMALL).status == 0


@pytest.mark.parametrize("accumulator", ["float32", "float16"])
def test_a_card_is_held_to_the_instruction_that_fits(accumulator):
    found = audit_of(SOUND[f"h100_with_{accumulator}_sums"], **SMALL)
    assert (found.status, found.arithmetic.accumulator) == (0, accumulator)
    assert f"first results fit {accumulator}" in summary_text(found)


def test_the_instruction_is_told_even_if_the_order_is_open():
    declared = {"unit": "h100", "order": "unspecified"}
    found = audit_of(SOUND["h100_with_float16_sums"], arithmetic=declared, **SMALL)
    assert (found.status, found.arithmetic.accumulator) == (0, "float16")


def test_a_given_accumulator_leaves_a_card_no_choice():
    found = audit_of(SOUND["h100_with_float16_sums"], accumulator="float32", **SMALL)
    assert found.faults[0].kind == "tensor-core"
    assert found.suggestion == {"unit": "h100", "accumulator": "float16"}


def test_an_unchecked_model_is_said_to_be_so():
    def mi100(a, b):
        return broken_matmuls.card("mi100", a, b)

    found = audit_matmul("float16", implementation=mi100, arithmetic="mi100", **SMALL)
    assert found.status == 0
    assert "not checked against hardware" in summary_text(found)


@pytest.mark.parametrize(
    ("name", "relation", "kind"),
    [
        ("splits_small_batches", "batch-invariance", "depends-on-batch"),
        ("atomic_adds", "repeatability", "not-repeatable"),
    ],
)
def test_a_relation_is_reported_and_fails_only_if_required(name, relation, kind):
    options = on_shapes((32, 64, 4))
    found = audit_of(SOUND[name], **options)
    assert (found.status, getattr(found, relation.replace("-", "_")).holds) == (0, False)

    found = audit_of(SOUND[name], require=[relation], **options)
    assert (found.status, [fault.kind for fault in found.faults]) == (1, [kind])
    assert found.results[-1].statement == f"matmul-{relation}"
    with pytest.raises(AssertionError):
        run_here(found.faults[0].reproducer)


def test_a_fixed_order_has_both_relations():
    found = audit_of(SOUND["without_fma"], arithmetic={"order": "left-to-right"}, **SMALL)
    assert [result.verdict for result in found.results] == ["sampled"] * 3
    assert found.batch_invariance.holds
    assert found.repeatability.holds


def test_what_a_slow_kernel_has_no_time_for_is_listed(monkeypatch):
    monkeypatch.setattr(running, "SECONDS_OF_AN_AUDIT", 0.0)
    found = audit_of(SOUND["blas"], shapes=[(3, 300, 3)], effort=0.5)
    assert (found.status, found.verdict) == (0, "sampled")
    assert list(found.not_run) == [running.NO_TIME]
    text = summary_text(found)
    assert "Not run:" in text
    assert "Every filling ran on 3×300×3" in text


def test_a_given_shape_that_did_not_run_never_passes():
    def runs_out(a, b):
        if len(b) > 100:
            raise MemoryError
        return blas(a, b)

    found = audit_matmul("float16", implementation=runs_out, **on_shapes((2, 2, 2), (2, 200, 2)))
    assert (found.status, found.verdict) == (3, "unknown")
    assert "2×200×2, as it raised MemoryError" in summary_text(found)


def test_refusing_other_layouts_is_no_fault():
    def contiguous_only(a, b):
        assert a.flags.c_contiguous
        assert b.flags.c_contiguous
        return blas(a, b)

    found = audit_matmul("float16", implementation=contiguous_only, **SMALL)
    assert (found.status, list(found.not_run)) == (0, [running.REFUSED_LAYOUT])


def test_a_hang_is_a_fault_and_ends_the_audit():
    implementation = f"{HELPERS}/broken_matmuls.py:hangs"
    shapes = on_shapes((2, 8, 2), (2, 9, 2))
    found = audit_matmul("float16", implementation=implementation, seconds=2, **shapes)
    assert (found.status, [fault.kind for fault in found.faults]) == (1, ["hung"])
    assert list(found.not_run) == [running.STOPPED]


def test_a_crash_is_a_fault(monkeypatch):
    monkeypatch.setattr("fpcheck.audit.matmul.ledger._SECONDS_TO_SHRINK", 0)
    implementation = f"{HELPERS}/broken_matmuls.py:crashes"
    shapes = on_shapes((2, 2, 2), (5, 2, 2))
    found = audit_matmul("float16", implementation=implementation, fail_fast=True, **shapes)
    (fault,) = found.faults
    assert (fault.kind, fault.note) == ("crashed", "There was no time to shrink it further.")


def test_a_kernel_s_words_stay_text_in_the_page_and_the_program(tmp_path):
    def rude(a, b):
        if len(b) > 4:
            raise ValueError("<script>\nraise SystemExit")
        return blas(a, b)

    shapes = on_shapes((2, 2, 2), (2, 5, 2))
    found = audit_matmul("float16", implementation=rude, html_file="page.html", **shapes)
    assert "<script>" not in (tmp_path / "page.html").read_text()
    exec(found.faults[0].reproducer, {"kernel": blas})


def test_torch_passes_and_a_torch_kernel_gets_a_torch_program():
    torch = pytest.importorskip("torch")
    assert audit_matmul("float32", implementation=torch.matmul, device="cpu", **SMALL).status == 0

    def ignores_strides(a, b):
        return a @ b.as_strided(b.shape, (b.shape[1], 1))

    ignores_strides.framework = "torch"
    found = audit_matmul("float32", implementation=ignores_strides, device="cpu", **SMALL)
    assert found.faults[0].kind == "ignored-strides"
    with pytest.raises(AssertionError):
        exec(found.faults[0].reproducer, {"kernel": ignores_strides})
    exec(found.faults[0].reproducer, {"kernel": torch.matmul})


def test_jax_passes_once_its_flushing_is_declared():
    jax = pytest.importorskip("jax")
    declared = USUAL | {"flushes_subnormals": "sometimes"}
    shapes = on_shapes((2, 24, 8))
    found = audit_matmul("float32", implementation=jax.numpy.matmul, arithmetic=declared, **shapes)
    assert (found.status, found.facts["framework"]) == (0, "jax")
