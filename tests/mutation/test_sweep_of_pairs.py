"""A sweep of pairs finds a kernel that is wrong at one pair, also across an interruption."""

import numpy as np
import pytest
from audit_fixtures import summary_text

from fpcheck.audit import audit
from fpcheck.audit.frame import checkpoints
from fpcheck.audit.pairs import inputs, layouts, sweep

RANGE = (1, 2.0625)
VALUES = 1024 + 33  # just too many for the survey to have every pair
WRONG_X, WRONG_Y = 1.2998046875, 1.7001953125
BLOCKS = 17


@pytest.fixture(autouse=True)
def _quick(monkeypatch, tmp_path):
    effort = inputs.Effort(values=2**10, chosen=4, scattered=2**6)
    monkeypatch.setattr(inputs, "effort_for", lambda request: effort)
    monkeypatch.setattr(layouts, "_calls", lambda *arguments: [])
    monkeypatch.setattr(sweep, "_ROWS", 64)
    monkeypatch.setattr(checkpoints, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(checkpoints, "cache_folder", lambda: tmp_path)


class Kernel:
    """It is off by `error` at one pair, and is interrupted at the block that it `stops_at`.

    Its slots are hidden from a checkpoint, which must tell a change from the results alone.
    """

    __slots__ = ("blocks", "error", "operation", "stops_at")
    framework = "numpy"

    def __init__(self, operation=np.multiply, error=0.01):
        self.operation, self.error = operation, error
        self.stops_at, self.blocks = None, 0

    def __call__(self, x, y):
        if x.size > 64 * VALUES:
            self.blocks += 1
            if self.blocks == self.stops_at:
                raise KeyboardInterrupt
        values = self.operation(x, y)
        values[(x == WRONG_X) & (y == WRONG_Y)] += np.float16(self.error)
        return values


def swept(kernel, formula="x*y", shard=(1, 1), **options):
    return audit(formula, "float16", implementation=kernel, range=RANGE, sweep=shard, **options)


def interrupted_kernel():
    kernel = Kernel()
    kernel.stops_at = 10
    with pytest.raises(KeyboardInterrupt):
        swept(kernel)
    kernel.stops_at, kernel.blocks = None, 0
    return kernel


def assert_has_the_one_fault(found):
    (fault,) = found.faults
    assert (fault.count, fault.inputs) == (1, {"x": WRONG_X, "y": WRONG_Y})
    assert (found.results[0].verdict, found.results[0].cases) == ("refuted", VALUES**2)


@pytest.mark.parametrize(("formula", "operation"), [("x*y", np.multiply), ("x + y", np.add)])
def test_only_the_sweep_finds_one_wrong_pair(formula, operation):
    assert swept(Kernel(operation), formula, shard=None).status == 0
    assert_has_the_one_fault(swept(Kernel(operation), formula))


def test_a_sound_kernel_is_exhausted():
    found = swept(Kernel(error=0))
    assert (found.status, found.results[0].verdict) == (0, "exhausted")
    assert f"all {VALUES**2:,} pairs" in summary_text(found)


def test_one_shard_has_the_pair_and_none_is_exhaustive():
    shards = [swept(Kernel(), shard=(number, 2)) for number in (1, 2)]
    assert sorted(found.results[0].verdict for found in shards) == ["refuted", "sampled"]


def test_a_last_bit_at_one_pair_fails_on_request():
    assert swept(Kernel(error=2**-9)).status == 0
    assert_has_the_one_fault(swept(Kernel(error=2**-9), fail_on="last-bit"))


def test_a_resumed_sweep_keeps_its_fault_and_does_only_the_rest(capsys):
    kernel = interrupted_kernel()
    found = swept(kernel)
    assert_has_the_one_fault(found)
    assert kernel.blocks == BLOCKS - 9  # one sample more, and the last block is short
    assert "resumed an interrupted sweep at 52%" in capsys.readouterr().err
    assert "The sweep resumed at 52%" in summary_text(found)
    assert "resumed" not in summary_text(swept(kernel))


def test_a_mended_kernel_starts_afresh(capsys):
    kernel = interrupted_kernel()
    kernel.error = 0
    assert swept(kernel).status == 0
    assert "the kernel has changed" in capsys.readouterr().err


@pytest.mark.parametrize("option", [{"restart": True}, {"atol": 0.001}])
def test_a_restart_or_another_request_resumes_nothing(option):
    kernel = interrupted_kernel()
    assert_has_the_one_fault(swept(kernel, **option))
    assert kernel.blocks == BLOCKS - 1


def test_after_a_grave_fault_the_sweep_says_what_it_left():
    found = swept(Kernel(np.subtract))
    assert found.status == 1
    assert "doubtful results unjudged" in summary_text(found)
    assert "part of a sweep" in found.results[0].note
