"""`fpcheck audit` of softmax and the norms as a user meets it: options, files and frameworks."""

import json
import shlex
import sys

import numpy as np
import pytest
from audit_fixtures import summary_text
from locations import HELPERS
from row_kernels import BROKEN, layer_norm, less_log_sum_exp, rms_norm, softmax

from fpcheck.audit import KernelFailed, audit, audit_rows
from fpcheck.audit.rows import plan
from fpcheck.cli import main
from fpcheck.reference import BadInput, NotCovered

pytestmark = pytest.mark.usefixtures("small_large_shapes")

SMALL = {"shapes": [(26, 3), (26, 40)], "only_shapes": True}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.fixture
def _short_rows_only(monkeypatch):
    trials = [trial for trial in plan._usual_trials() if trial.shape in [(1, 2), (130, 3)]]
    monkeypatch.setattr(plan, "_usual_trials", lambda: trials)


def kinds(differences):
    return {difference.kind for difference in differences}


def test_a_failing_audit_writes_its_files_and_is_its_own_baseline(tmp_path, capsys):
    kernel = f"{HELPERS}/row_kernels.py:squares_in_the_format"
    line = f"audit rms_norm --format float16 --implementation {kernel} --shape 26,16 --only-shapes"
    assert main(shlex.split(f"{line} --json a.json --html a.html --reproducers programs")) == 1
    printed = capsys.readouterr().out
    assert "has a grave fault: narrow-squares in the value" in printed
    assert "Values only" in printed

    stored = json.loads((tmp_path / "a.json").read_text())
    assert [result["verdict"] for result in stored["results"]] == ["refuted"]
    assert (stored["faults"][0]["kind"], stored["faults"][0]["shape"]) == (
        "narrow-squares",
        [26, 16],
    )
    assert "by the length of the row" in (tmp_path / "a.html").read_text()
    assert "import fpcheck" not in (tmp_path / "programs" / "value_narrow_squares.py").read_text()

    options = {"shapes": "26,16", "only_shapes": True, "baseline": "a.json"}
    kernel = BROKEN["squares in float16"].kernel
    assert audit_rows("rms_norm", "float16", implementation=kernel, **options).status == 0


@pytest.mark.usefixtures("_short_rows_only")
def test_a_shrunk_example_passes_once_the_kernel_is_mended():
    found = audit("log_softmax", "float32", implementation=lambda x: less_log_sum_exp(x))
    (fault,) = found.faults
    assert (fault.kind, fault.details["shape"]) == ("unshifted-log", [1, 2])

    def mended(x):
        return less_log_sum_exp(x - x.max(-1, keepdims=True))

    exec(fault.reproducer, {"kernel": mended})
    with pytest.raises(AssertionError):
        exec(fault.reproducer, {"kernel": less_log_sum_exp})


def test_overflow_of_float32_internals_is_a_remark_that_can_fail():
    found = audit_rows("rms_norm", "bfloat16", implementation=rms_norm, **SMALL)
    assert found.status == 0
    assert "--fail-on internal-overflow" in summary_text(found)

    strict = {"fail_on": "internal-overflow", **SMALL}
    assert kinds(audit_rows("rms_norm", "bfloat16", implementation=rms_norm, **strict).faults) == {
        "internal-overflow"
    }
    in_float64 = lambda x: rms_norm(x.astype(np.float64))[0]  # noqa: E731
    assert audit_rows("rms_norm", "bfloat16", implementation=in_float64, **strict).status == 0


def test_an_audit_in_which_every_row_is_excused_does_not_pass():
    options = {"implementation": np.zeros_like, "range": (1e20, 1e30), **SMALL}
    found = audit_rows("rms_norm", "float32", **options)
    assert found.status == 3
    assert "No row decides the value" in summary_text(found)


@pytest.mark.usefixtures("_short_rows_only")
def test_masked_rows_and_hidden_nans_are_remarks():
    assert kinds(audit_rows("softmax", "float16", implementation=softmax).remarks) == {"masked-row"}
    found = audit_rows("softmax", "float16", implementation=lambda x: np.nan_to_num(softmax(x)[0]))
    assert (found.status, kinds(found.remarks)) == (0, {"non-finite-input"})


def test_eps_is_declared_in_the_operation():
    def kernel(x):
        return layer_norm(x, eps=1e-5)

    found = audit("layer_norm", "float32", implementation=kernel, **SMALL)
    assert "audit 'layer_norm(x, eps=1e-05)'" in found.faults[0].note
    assert audit("layer_norm(x, eps=1e-5)", "float32", implementation=kernel, **SMALL).status == 0


def test_the_kernel_gets_nothing_outside_the_range():
    def without_maximum(x):
        assert ((x >= -5) & (x <= 5)).all()
        return BROKEN["no maximum"].kernel(x)

    found = audit_rows("softmax", "float16", implementation=without_maximum, range=(-5, 5), **SMALL)
    assert found.status == 0


@pytest.mark.parametrize(
    ("format", "output"),
    [
        ("float8_e4m3fn", "float32"),
        ("float8_e4m3fn", None),
        ("float8_e5m2", None),
        ("float16", "float32"),
    ],
)
def test_inputs_and_results_may_have_other_formats(format, output):
    def kernel(x):
        return softmax(x.astype(np.float32))[0]

    assert audit_rows("softmax", format, output=output, implementation=kernel, **SMALL).status == 0


def test_a_kernel_that_refuses_a_shape_does_not_pass():
    def wants_blocks(x):
        return softmax(x.reshape(len(x), -1, 8).reshape(x.shape))

    with pytest.raises(KernelFailed, match=r"on a 26×3 matrix.*--only-shapes"):
        audit_rows("softmax", "float16", implementation=wants_blocks, **SMALL)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"implementation": None}, BadInput),
        ({"implementation": lambda x: (x, x)}, BadInput),
        ({"implementation": lambda x: x.ravel(), **SMALL}, BadInput),
        ({"shapes": "4,4,4"}, BadInput),
        ({"only_shapes": True}, BadInput),
        ({"max_ulps": 2}, BadInput),
        ({"shapes": [(1, 2**21)]}, NotCovered),
        ({"shapes": [(2**20, 2**10)]}, NotCovered),
    ],
)
def test_bad_requests_are_refused(options, error):
    with pytest.raises(error):
        audit("softmax", "float16", **{"implementation": softmax} | options)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "rms_norm", "layer_norm"])
def test_torch_passes_in_float32_with_its_gradient(name):
    functional = pytest.importorskip("torch").nn.functional

    def kernel(x):
        if name.endswith("norm"):
            return getattr(functional, name)(x, x.shape[-1:], eps=1e-6)
        return getattr(functional, name)(x, dim=-1)

    kernel.framework = "torch"
    found = audit_rows(name, "float32", implementation=kernel, **SMALL)
    assert [result.verdict for result in found.results] == ["sampled", "sampled"]


def test_jax_passes_in_float32_with_its_gradient():
    kernel = pytest.importorskip("jax").nn.softmax
    found = audit_rows("softmax", "float32", implementation=kernel, shapes="26,9", only_shapes=True)
    assert [result.verdict for result in found.results] == ["sampled", "sampled"]
