"""The audit of rows passes sound kernels of every style, and names each broken one's fault."""

import numpy as np
import pytest
from row_kernels import BROKEN, SOUND, maximum, rms_norm, softmax, with_maximum

from fpcheck.audit import audit_rows
from fpcheck.audit.rows import plan, stages

pytestmark = pytest.mark.usefixtures("small_large_shapes")

SMALL = {"shapes": [(26, 2), (26, 37), (26, 100)], "only_shapes": True}
FORMATS = ("float16", "bfloat16", "float32", "float64")


@pytest.fixture
def _two_small_trials(monkeypatch):
    """A default plan, which the shrinker may leave, of a mixed matrix and a non-finite one."""
    every_trial = plan._usual_trials()
    trials = [trial for trial in every_trial if trial.shape == (130, 3)]
    monkeypatch.setattr(plan, "_usual_trials", lambda: trials)


@pytest.mark.parametrize("operation", SOUND)
def test_sound_kernels_pass(operation):
    for style, kernel in SOUND[operation].items():
        for format in FORMATS if style == "plain" else ("float32",):
            found = audit_rows(operation, format, implementation=kernel, **SMALL)
            assert found.status == 0, (style, format, found.faults)


def test_a_difference_that_overflows_in_base_2_is_a_remark():
    options = {"shapes": [(26, 40)], "only_shapes": True, "range": (-1.5e38, 1.5e38)}
    kernel = SOUND["log_softmax"]["base 2"]
    found = audit_rows("log_softmax", "float32", implementation=kernel, **options)
    assert (found.status, [remark.kind for remark in found.remarks]) == (0, ["internal-overflow"])


@pytest.mark.parametrize("operation", SOUND)
def test_a_sum_from_left_to_right_passes_on_long_rows(operation):
    kernel = SOUND[operation]["in turn"]
    options = {"shapes": [(26, 4096)], "only_shapes": True}
    assert audit_rows(operation, "float32", implementation=kernel, **options).status == 0


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_kernel_is_caught_and_its_fault_named(name):
    broken = BROKEN[name]
    found = audit_rows(broken.operation, broken.format, implementation=broken.kernel, **SMALL)
    assert found.status == 1
    fault = next(fault for fault in found.faults if fault.kind == broken.kind)
    assert broken.words in (fault.note or "")
    with np.errstate(all="ignore"), pytest.raises(AssertionError, match="no sound kernel"):
        exec(fault.reproducer, {"kernel": broken.kernel})


@pytest.mark.parametrize(
    ("name", "row", "wrong", "right"),
    [
        ("squares in float16", [1024] + [1] * 15, 0, 4),
        ("x - logsumexp", [1e8, 1e8], 0, np.float32(-0.6931472)),
    ],
)
def test_well_known_rows_are_tried(name, row, wrong, right, monkeypatch):
    broken = BROKEN[name]
    trials = [trial for trial in plan._usual_trials() if trial.shape == (1, len(row))]
    monkeypatch.setattr(plan, "_usual_trials", lambda: trials)

    def broken_on_that_row(x):
        if x.tolist() == [row]:
            return broken.kernel(x)
        return SOUND[broken.operation]["plain"](x)[0]

    found = audit_rows(broken.operation, broken.format, implementation=broken_on_that_row)
    assert (found.faults[0].details["row"], found.faults[0].details["index"]) == (row, [0, 0])
    assert (found.faults[0].got, found.faults[0].expected) == (wrong, right)


@pytest.mark.parametrize("skipped", [slice(63, None, 64), slice(600, 632)], ids=["lane", "block"])
def test_a_maximum_that_skips_part_of_a_long_row_is_caught(skipped, monkeypatch):
    trials = plan._every_place(plan._shape_for_every_place(1025))
    monkeypatch.setattr(plan, "_usual_trials", lambda: trials)
    monkeypatch.setattr(stages.Shrinker, "shrink", lambda self, example: example)
    kernel = with_maximum(lambda w: maximum(np.delete(w, skipped, axis=1)))
    assert audit_rows("softmax", "float32", implementation=lambda x: kernel(x)[0]).status == 1


@pytest.mark.usefixtures("_two_small_trials")
def test_a_fault_that_needs_many_rows_keeps_them_in_its_example():
    def skips_late_rows(x):
        y = softmax(x)[0]
        y[4:] = 0
        return y

    found = audit_rows("softmax", "float16", implementation=skips_late_rows, range=(-4, 4))
    assert found.faults[0].details["shape"] == [5, 1]


@pytest.mark.usefixtures("_two_small_trials")
def test_a_nan_that_reaches_other_rows_is_a_fault():
    def spreads_nan(x):
        return rms_norm(x)[0] + x.dtype.type(np.nan if np.isnan(x).any() else 0)

    found = audit_rows("rms_norm", "float16", implementation=spreads_nan)
    assert [fault.kind for fault in found.faults] == ["nan"]
    assert found.faults[0].details["shape"][0] == 2


def test_a_cause_does_not_claim_the_rows_on_which_it_has_no_effect():
    def kernel(x):
        terms = np.exp(x - x.max(-1, keepdims=True))
        y = terms / terms[:, :64].sum(-1, keepdims=True)
        return y * np.float32(1 + 2**-19) if x.shape[1] == 1 else y

    options = {"shapes": [(26, 1), (26, 300)], "only_shapes": True, "range": (-4, 4)}
    found = audit_rows("softmax", "float32", implementation=kernel, **options)
    where = {fault.kind: fault.where for fault in found.faults}
    assert where.pop("dropped-tail") == "rows of length 300"
    assert set(where.values()) == {"rows of length 1"}
