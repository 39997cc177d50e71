"""`fpcheck audit` on a formula in x and y: its files, its refusals, and torch's own SwiGLU."""

import json
from pathlib import Path

import pytest
from audit_fixtures import no_worker_process, run_here  # noqa: F401

from fpcheck.audit import audit

pytestmark = pytest.mark.usefixtures("small_large_shapes")


def test_the_files_of_an_audit_and_its_baseline(fpcheck, no_worker_process):  # noqa: F811
    line = "audit swiglu --format e5m2 --range -64 64 --implementation gated_kernels:"
    status, out, _ = fpcheck(f"{line}flushes --json a.json --html a.html --reproducers programs")
    assert status == 1
    assert "flushed-subnormal" in out.splitlines()[0]
    (fault,) = json.loads(Path("a.json").read_text())["faults"]
    assert {"x", "y", "got", "expected", "severity"} <= fault.keys()
    assert "Where the value is wrong" in Path("a.html").read_text()
    (program,) = Path("programs").iterdir()
    with pytest.raises(AssertionError):
        run_here(program.read_text())

    assert fpcheck(f"{line}flushes --baseline a.json")[0] == 0
    assert fpcheck(f"{line}clips_the_output --baseline a.json")[0] == 1


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("swiglu --format e5m2", 2, "needs an --implementation"),
        ("swiglu --format e5m2 --implementation k:f --restart", 2, "needs a --sweep"),
        ("swiglu --format e5m2 --implementation k:f --max-ulps -1", 2, "--max-ulps must be"),
        ("x+y --format e5m2 --implementation k:f --factor-format fp32", 2, "needs a product"),
        ("swiglu --format fp16 --implementation k:f --sweep 1/70000", 2, "1 ≤ I ≤ N ≤ 63,488"),
        ("swiglu --format fp32 --implementation k:f --sweep", 3, "narrow it with --range"),
    ],
)
def test_a_request_that_cannot_be_met_gets_one_line(fpcheck, options, status, words):
    found, _, err = fpcheck(f"audit {options}")
    assert found == status
    assert words in err
    assert len(err.splitlines()) == 1


def test_torch_swiglu_passes_with_its_backward_pass():
    torch = pytest.importorskip("torch")

    def swiglu(x, y):
        return torch.nn.functional.silu(x) * y

    found = audit("swiglu", "bfloat16", implementation=swiglu, range=(0.125, 24))
    assert found.status == 0
    assert found.results[-1].statement == "kernel-upstream"
