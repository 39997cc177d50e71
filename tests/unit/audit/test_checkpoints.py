"""The saved state of a sweep is resumed only by the same request, for the same kernel."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

from fpcheck.audit.frame.checkpoints import Checkpoint
from fpcheck.reference.arrays import Integers
from fpcheck.targets.fingerprints import fingerprint


@dataclass
class State:
    worst: float
    runs: Integers


STATE = State(worst=float("inf"), runs=np.array([[-(2**31), 5], [7, 2**31]]))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FPCHECK_CACHE", str(tmp_path))
    checkpoint().save(STATE)
    return tmp_path


def checkpoint(max_ulps=1, kernel="first"):
    return Checkpoint(State, request={"max_ulps": max_ulps}, kernel=kernel)


def always(state):
    return True


def test_the_state_comes_back_whole_until_it_is_removed():
    resumed = checkpoint().resume(always)
    assert (resumed.worst, resumed.runs.tolist()) == (STATE.worst, STATE.runs.tolist())
    checkpoint().remove()
    assert checkpoint().resume(always) is None


def test_another_request_neither_takes_the_state_nor_harms_it():
    assert checkpoint(max_ulps=2).resume(always) is None
    assert checkpoint().resume(always) is not None


@pytest.mark.parametrize(("kernel", "is_reproduced"), [("second", True), ("first", False)])
def test_a_changed_kernel_starts_afresh(kernel, is_reproduced, capsys):
    assert checkpoint(kernel=kernel).resume(lambda state: is_reproduced) is None
    assert "the kernel has changed" in capsys.readouterr().err
    assert checkpoint().resume(always) is None


def test_a_damaged_state_is_not_used(cache, capsys):
    (path,) = (cache / "sweeps").iterdir()
    path.write_bytes(path.read_bytes()[:-1] + b"\x01")
    assert checkpoint().resume(always) is None
    assert "damaged" in capsys.readouterr().err


def test_a_fingerprint_shows_the_code_of_a_function_and_the_numbers_bound_into_it():
    def scaled_by(factor):
        return lambda x: factor * x

    kernels = [
        scaled_by(2),
        scaled_by(3),
        scaled_by(np.array([2.0])),
        lambda x: x + 2,
        lambda x: x + 3,
        partial(np.maximum, 0),
        partial(np.maximum, 1),
    ]
    checksums = [fingerprint(kernel) for kernel in kernels]
    assert len(set(checksums)) == len(kernels)
    assert fingerprint(scaled_by(2)) == checksums[0]
