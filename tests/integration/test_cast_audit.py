"""`fpcheck audit cast`: its inputs, what it leaves open, its files and its refusals."""

import json

import cast_kernels as kernels
import numpy as np
import pytest

from fpcheck.audit import audit_cast, summary
from fpcheck.audit.casts import layouts
from fpcheck.cli import main
from fpcheck.reference import get_format


@pytest.fixture(autouse=True)
def _with_a_smaller_large_array(monkeypatch, small_large_shapes):
    monkeypatch.setattr(layouts, "LARGE", 2**12)


def inputs_seen(format, output, **options):
    seen = []

    def kernel(x):
        seen.append(x.ravel())
        return get_format(output).round(x)

    kernel.framework = "numpy"
    return audit_cast(format, output, implementation=kernel, **options), np.concatenate(seen)


@pytest.mark.parametrize("format", ["float16", "bfloat16", "e4m3fnuz", "e8m0", "fp4"])
def test_every_bit_pattern_is_tried_up_to_16_bits(format):
    found, seen = inputs_seen(format, "e5m2")
    patterns = 2 ** get_format(format).bits
    assert len(np.unique(seen.view(f"u{seen.itemsize}"))) == patterns
    assert (found.results[0].verdict, found.results[0].cases) == ("exhausted", patterns)


def test_float32_gets_every_tie_with_its_neighbours_and_nans_by_their_bits():
    found, seen = inputs_seen("float32", "e4m3fn")
    values = np.append(get_format("e4m3fn").values(), [-480, 480])
    values.sort()
    ties = ((values[1:] + values[:-1]) / 2).astype(np.float32).view(np.uint32)
    specials = [0, 0x8000_0000, 1, 0x7F80_0000, 0x7F80_0001, 0xFF80_0001, 0x7FFF_FFFF]
    assert np.isin([*ties - 1, *ties, *ties + 1, *specials], seen.view(np.uint32)).all()
    assert found.results[0].verdict == "sampled"


@pytest.mark.parametrize("output", ["e5m2", "mxfp4"])
def test_no_input_lies_outside_the_range(output):
    _, seen = inputs_seen("float32", output, range=(2, 50))
    assert (seen.min(), seen.max()) == (2, 50)


def test_a_nan_into_a_format_without_one_fails_only_on_request():
    def kernel(x):
        return x.astype(kernels.FP4)

    found = audit_cast("e5m2", "fp4", implementation=kernel)
    assert (found.status, [remark.kind for remark in found.remarks]) == (0, ["non-finite-input"])
    assert "float4_e2m1fn has no NaN, so no result is required for one." in summary(found)
    assert audit_cast("e5m2", "fp4", implementation=kernel, fail_on="non-finite-input").status == 1


def test_a_kernel_may_raise_where_no_result_is_required_and_refuse_matrices():
    def kernel(x):
        if x.ndim != 1 or np.isnan(x).any():
            raise ValueError("only vectors of numbers")
        return x.astype(kernels.FP4)

    found = audit_cast("e5m2", "fp4", implementation=kernel)
    assert found.status == 0
    assert sum("only vectors of numbers" in sentence for sentence in found.coverage) == 2


def test_the_command_writes_its_files_and_takes_a_baseline(tmp_path, capsys):
    stored, page = tmp_path / "audit.json", tmp_path / "audit.html"
    command = ["audit", "cast", "--format", "float32", "--output", "e4m3fn"]
    command += ["--implementation", f"{kernels.__file__}:e4m3_through_float16"]
    files = ["--json", str(stored), "--html", str(page), "--reproducers", str(tmp_path)]
    assert main([*command, *files]) == 1
    assert "double-rounding" in capsys.readouterr().out.splitlines()[0]
    assert [fault["kind"] for fault in json.loads(stored.read_text())["faults"]] == [
        "double-rounding"
    ]
    assert "first rounded to float16" in page.read_text()
    assert (tmp_path / "value_double_rounding.py").is_file()

    again = audit_cast(
        "float32", "e4m3fn", implementation=kernels.e4m3_through_float16, baseline=stored
    )
    assert again.status == 0
    assert main([*command, "--baseline", str(stored), "--saturate"]) == 2


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("--output e5m2 --rounding nearest", 2, "unknown rounding mode"),
        ("--output e5m2 --scale-rule ceil", 2, "needs a block format"),
        ("--output mxfp4 --scale-rule round", 2, "unknown scale rule"),
        ("--output int8", 2, "not a real floating-point type"),
        ("--output e5m2 --format mxfp4", 2, "is a block format"),
        ("--output e5m2 --max-ulps 2", 2, "--max-ulps is not for an audit of a cast"),
        ("--output e5m2 --ignore lost-tail", 2, "no kind of this audit"),
        ("--output e8m0 --range -2 -1", 2, "no positive input"),
        ("--output e5m2 --format e8m0 --range -2 -1", 2, "holds no finite value"),
        ("--output mxfp4 --sweep", 3, "no sweep can try every block"),
        ("--output e5m2 --format float64 --sweep", 3, "swept from float32"),
    ],
)
def test_a_bad_option_gets_one_line(options, status, cause, capsys):
    command = ["audit", "cast", "--format", "float32", "--implementation", "numpy:float16"]
    assert main([*command, *options.split()]) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_framework_keeps_the_bits_of_its_inputs(framework):
    library = pytest.importorskip(framework)

    def kernel(x):
        if framework == "torch":
            return (x.view(library.int32) & -(2**16)).view(library.float32)
        return (x.view("int32") & -(2**16)).view("float32")

    kernel.framework = framework
    found = audit_cast("float32", "bfloat16", implementation=kernel, rounding="toward-zero")
    (fault,) = found.faults
    assert fault.kind == "lost-nan"
    with pytest.raises(AssertionError, match=r"becomes -?inf"):
        exec(fault.reproducer, {"kernel": kernel})


def test_whoever_forgets_the_output_is_told_what_to_pass():
    found = audit_cast("float32", implementation=lambda x: x.astype(np.float16), range=(1, 1.001))
    assert found.status == 1
    assert "pass --output float16" in found.assumptions[0]
    found = audit_cast("float32", implementation=np.copy, range=(1, 1.001))
    assert not any("--output" in sentence for sentence in found.assumptions)
