"""What the audits of gated activations, rows and casts share, on results that are made up here."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from fpcheck.audit import KernelAudit, summary
from fpcheck.audit.frame.conclusion import checked_files, conclude
from fpcheck.audit.frame.findings import kernel_result
from fpcheck.audit.frame.policy import KindOfFault, checked_policy
from fpcheck.audit.frame.severity import Severity
from fpcheck.audit.frame.tally import Tally
from fpcheck.reference import BadInput, get_format

HALF = get_format("float16")
KINDS = [
    KindOfFault(name="zeroed", meaning="the result is 0"),
    KindOfFault(name="large-input", meaning="the input is above 3"),
    KindOfFault(name="other", meaning="", is_fallback=True),
]
X = np.array([1.0, 2.0, 3.0, 4.0])


def audit_of(got, *, name="kernel", undecided=0, options=None, **paths):
    """The right result is x. The results are counted in two parts."""
    policy = checked_policy(KINDS, HALF, **options or {})
    paths = dict.fromkeys(["baseline", "json_file", "html_file", "reproducers"]) | paths
    files = checked_files({"op": "copy"}, policy, **paths)
    tally = Tally(policy, HALF)
    for x, part in zip(np.split(X, 2), np.split(np.array(got, np.float64), 2), strict=True):
        fits = {"zeroed": part == 0, "large-input": (part != x) & (x > 3), "other": part != x}
        tally.add("value", fits, inputs={"x": x}, got=part, expected=x)
    differences = tally.differences()
    result = kernel_result(
        "kernel-value",
        HALF,
        differences,
        cases=len(X),
        is_exhaustive=False,
        seconds=0,
        note="4 inputs",
        undecided=undecided,
    )
    audit = KernelAudit(
        title="copy in float16",
        scope="4 inputs",
        implementation=name,
        facts={"version": "numpy", "device": None, "notes": []},
        format=HALF,
        output=HALF,
        policy=policy,
        conditions={"op": "copy"},
        results=[result],
        differences=differences,
    )
    return conclude(audit, files)


def test_parts_are_joined_and_the_gravest_example_is_kept():
    (fault,) = audit_of([1.001, 2, 2, 4]).faults
    assert (fault.count, fault.severity, fault.x, fault.ranges) == (2, "grave", 3, {"x": [(1, 3)]})


def test_an_ignored_kind_reveals_another_but_not_the_fallback():
    assert audit_of([0, 2, 3, 4], options={"ignore": "zeroed"}).status == 0
    audit = audit_of([0, 2, 3, 0], options={"ignore": "zeroed"})
    assert [(fault.kind, fault.x) for fault in audit.faults] == [("large-input", 4)]
    assert [(fault.kind, fault.count) for fault in audit.accepted] == [("zeroed", 1)]


def test_no_tolerance_accepts_nan():
    assert audit_of([1, 9, 3, 4], options={"atol": 7}).status == 0
    assert audit_of([1, math.nan, 3, 4], options={"atol": 1e308}).status == 1


def test_a_tolerance_is_offered_only_where_the_audit_can_promise_it():
    audit = audit_of([1.0005, 2, 3, 4])
    assert summary(audit)[0].endswith("To accept it, pass --atol 0.0005")
    assert "--atol" not in summary(replace(audit, tolerable=Severity.NEGLIGIBLE))[0]


def test_what_is_undecided_does_not_pass():
    audit = audit_of(X, undecided=1)
    assert (audit.status, "did not pass" in summary(audit)[0]) == (3, True)


@pytest.mark.parametrize(
    ("got", "state"),
    [
        ([1, 2.01, 3.01, 4], "same"),
        ([1, 2.01, 3, 4], "better"),
        ([1, 2, 3, 4], "fixed"),
        ([1.001, 2.01, 3.01, 4], "worse"),
        ([1, 2.02, 3.01, 4], "worse"),
        ([1.001, 2, 3.01, 4], "worse"),
        ([1, 0, 3.01, 4], "new"),
    ],
)
def test_a_baseline_fails_only_on_what_is_new_or_worse(got, state, tmp_path):
    audit_of([1, 2.01, 3.01, 4], json_file=tmp_path / "base.json")
    audit = audit_of(got, baseline=tmp_path / "base.json")
    assert (audit.changes[0].state, audit.status) == (state, int(state in ("new", "worse")))


def test_a_baseline_that_is_damaged_or_has_other_options_is_refused(tmp_path):
    path = tmp_path / "base.json"
    audit_of([0, 2, 3, 4], json_file=path)
    with pytest.raises(BadInput, match="made without --atol"):
        audit_of(X, baseline=path, options={"atol": 1})
    stored = json.loads(path.read_text())
    stored["faults"][0]["survey"]["ranges"]["x"] = [["0x1.0p+9999", "one"]]
    path.write_text(json.dumps(stored))
    with pytest.raises(BadInput, match="ranges"):
        audit_of(X, baseline=path)


def test_a_users_text_stays_text_on_the_page(tmp_path):
    audit_of([0, 2, 3, 4], name="<script>", html_file=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert ("&lt;script&gt; has a grave fault" in page, "<script" in page) == (True, False)
