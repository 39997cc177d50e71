"""A sweep finds just what the plain sweep finds, on any number of cores, and after a kill."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from audit_fixtures import few_layouts, keep_layouts, no_short_runs  # noqa: F401
from sweeps import all_about, noisy, plain_sweep, small_blocks, swept  # noqa: F401

from fpcheck.audit import KernelFailed, audit
from fpcheck.audit.accuracy.sweep import running

FORMAT = "e5m13"  # its 500,000 inputs reach underflow and overflow


@pytest.fixture(autouse=True)
def saved_states(tmp_path, monkeypatch):
    monkeypatch.setattr("fpcheck.audit.frame.checkpoints.cache_folder", lambda: tmp_path)
    return tmp_path / "sweeps"


def softsign(x):
    return x / (1 + abs(x)), 1 / (1 + abs(x)) ** 2


def softsign_that_flushes_and_saturates(x):
    rows = np.where(abs(x) > 40, [np.sign(x), 0 * x], softsign(x))
    return tuple(np.where(abs(rows) < 2.0**-14, 0, rows))


def square_that_saturates(x):
    return np.minimum(x * x, 65532)


def root_with_nan_and_a_wrong_sign(x):
    return np.select([x > 1000, x > 100, x > 10], [np.nan, np.inf, -np.sqrt(x)], np.sqrt(x))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("formula", "kernel", "options", "kinds"),
    [
        ("softsign", noisy(softsign), {}, {"not-monotone", "beyond-max-ulps", "last-bit"}),
        ("softsign", noisy(softsign), {"atol": 1e-4, "fail_on": "last-bit"}, {"last-bit"}),
        ("softsign", softsign_that_flushes_and_saturates, {}, {"flushed-subnormal", "lost-tail"}),
        ("softsign", softsign_that_flushes_and_saturates, {"ignore": "lost-tail"}, {"lost-tail"}),
        ("x*x", square_that_saturates, {"range": (-1, 1000)}, {"beyond-max-ulps"}),
        ("relu", lambda x: x * (x > 0), {}, {"sign-of-zero"}),
        (
            "sqrt(abs(x))",
            root_with_nan_and_a_wrong_sign,
            {"range": (0, 60000)},
            {"nan", "overflow", "wrong-sign"},
        ),
    ],
)
def test_every_count_range_and_example_is_that_of_the_plain_sweep(formula, kernel, options, kinds):
    found = swept(formula, FORMAT, kernel, (5, 7), **options)
    assert kinds <= {fault.kind for fault in found.faults}
    plain = swept(formula, FORMAT, kernel, (5, 7), by=plain_sweep, **options)
    assert all_about(found) == all_about(plain)


def test_an_input_whose_right_result_is_unknown_leaves_the_verdict_unknown():
    """At x = 1.3125 no precision shows which branch is taken."""
    formula = "where(log(exp(x - 1.3125)*3) - log(3) > 0, 1, 0)"
    options = {"theorems": False, "vectors_only": True, "range": (1.3, 1.33), "sweep": (1, 1)}
    findings = audit(formula, "float32", implementation=lambda x: 1.0 * (x > 1.3125), **options)
    assert findings.results[-1].verdict == "unknown"
    assert "besides 1 at which" in findings.results[-1].note
    assert findings.status == 3


@pytest.mark.usefixtures("small_blocks")
class TestLanes:
    @pytest.fixture(autouse=True)
    def _two_lanes(self, monkeypatch):
        monkeypatch.setattr(running, "lane_count", lambda kernel, blocks: 2)

    def test_workers_find_what_the_plain_sweep_finds(self):
        found = swept("relu", FORMAT, "numpy:abs", (5, 7))
        assert all_about(found) == all_about(swept("relu", FORMAT, np.abs, (5, 7), by=plain_sweep))

    def test_a_kernel_that_raises_ends_the_sweep(self):
        def relu(x):
            if 0 < x[0] < 1 and len(x) == 2**11:
                raise ValueError("no")
            return np.maximum(x, 0)

        with pytest.raises(KernelFailed, match="raised ValueError"):
            swept("relu", FORMAT, relu)


class Interrupted:
    """A leaky ReLU that presses Ctrl-C. What it keeps in `state` is in no fingerprint."""

    def __init__(self):
        self.state = {"stops": True, "leak": 0.5, "blocks": 0}

    def __call__(self, x):
        self.state["blocks"] += len(x) == 2**11
        if self.state["stops"] and x[0] > 1:
            raise KeyboardInterrupt
        return np.maximum(x, self.state["leak"] * x)


@pytest.mark.usefixtures("small_blocks")
class TestResuming:
    SHARD = (1, 7)

    @pytest.fixture
    def kernel(self, monkeypatch):
        monkeypatch.setattr("fpcheck.audit.frame.checkpoints._SECONDS_BETWEEN_SAVES", 0)
        kernel = Interrupted()
        with pytest.raises(KeyboardInterrupt):
            swept("relu", FORMAT, kernel, self.SHARD)
        kernel.state.update(stops=False, blocks=0)
        return kernel

    def test_it_skips_the_finished_part_and_finds_the_same(self, kernel, saved_states):
        resumed = swept("relu", FORMAT, kernel, self.SHARD)
        assert "resumed at" in resumed.assumed
        assert kernel.state["blocks"] < 20  # of 36
        assert not list(saved_states.iterdir())
        assert all_about(resumed) == all_about(swept("relu", FORMAT, kernel, self.SHARD))

    def test_not_if_the_results_have_changed(self, kernel, capsys):
        kernel.state["leak"] = 0.25
        assert swept("relu", FORMAT, kernel, self.SHARD).assumed is None
        assert "the kernel has changed" in capsys.readouterr().err

    @pytest.mark.parametrize("options", [{"max_ulps": 2}, {"atol": 1}, {"restart": True}])
    def test_not_with_other_options(self, kernel, options):
        assert swept("relu", FORMAT, kernel, self.SHARD, **options).assumed is None


KILLER = """
import os, signal
import numpy as np

def relu(x):
    if len(x) == 2**18 and x[0] > 0 and os.path.exists("armed"):
        os.remove("armed")
        os.kill(os.getppid(), signal.SIGKILL)
    return np.where(x == -2.0**126 * (1 + 2**-13), 1, np.maximum(x, 0))
"""


def test_the_command_resumes_after_sigkill_with_the_fault_that_it_had_found(
    fpcheck, tmp_path, monkeypatch
):
    monkeypatch.setenv("FPCHECK_CACHE", str(tmp_path))
    Path("killer.py").write_text(KILLER)
    Path("armed").touch()
    line = "audit relu --format e8m13 --implementation killer:relu --sweep --no-theorems"
    line += " --vectors-only --json audit.json"
    assert subprocess.run([sys.executable, "-m", "fpcheck", *line.split()]).returncode == -9

    status, printed, errors = fpcheck(line)
    assert status == 1
    assert "resumed an interrupted sweep" in errors
    assert "It assumes that" in " ".join(printed.split())
    written = json.loads(Path("audit.json").read_text())
    assert written["results"][-1]["cases"] == 2**22 - 2**14
    assert [fault["count"] for fault in written["faults"] if fault["kind"] != "not-monotone"] == [1]
