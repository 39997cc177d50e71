"""`fpcheck baseline` notices any bit that has changed, and says which."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import sample_engines
import sample_kernels
from locations import HELPERS
from threadpoolctl import threadpool_limits

from fpcheck.cli import main
from fpcheck.conformance.trials import families
from fpcheck.engines import compare_baseline, record_baseline
from fpcheck.reference import Problem, build_network


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A baseline of the right kernel, on one thread as every comparison here is."""
    file = tmp_path_factory.mktemp("baseline") / "kernel.json"
    with threadpool_limits(1, user_api="blas"):
        record_baseline(sample_kernels.Kernel, file, formats=["bfloat16"])
    return file


def test_a_baseline_of_large_products_is_small_and_holds_again(recorded):
    lines = []
    assert compare_baseline(sample_kernels.Kernel, recorded, tell=lines.append) == []
    assert "32×16384×32" in lines[0]
    assert recorded.stat().st_size < 2 * 10**6


@pytest.mark.parametrize(
    ("kernel", "part"),
    [
        (sample_kernels.FirstTilesOnly, "forward"),
        (sample_kernels.DroppedSplit, "forward"),
        (sample_kernels.HalfPrecisionWorkspaceBackward, "backward"),
        (sample_kernels.LosingNanWhenLarge, "forward"),
    ],
)
def test_a_baseline_notices_a_change_in_large_products(recorded, kernel, part):
    lines = []
    differences = compare_baseline(kernel, recorded, tell=lines.append)
    assert part in {difference.part for difference in differences}
    assert "32×16384×32" in lines[0]


@pytest.mark.usefixtures("few_large_trials")
def test_a_baseline_says_what_a_slower_engine_has_no_time_for(recorded, caplog):
    assert compare_baseline(sample_kernels.Slow, recorded) == []
    assert re.search("bfloat16: not run: .*515×577×513", caplog.text)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ({"shape": [2**22, 2**22, 1]}, "at most 4,194,304 numbers"),
        ({"shape": [32, 32, 33]}, "not of shape"),
        ({"shape": [0, 1, 1]}, "Expected `int` >= 1"),
        ({"forward": "AAAAAAAAAAAAAAAAAAAAAAAA"}, "results"),
        ({"tile": "other"}, "no tile 'other'"),
    ],
)
def test_a_damaged_large_trial_is_named(recorded, fpcheck, damage, words):
    stored = json.loads(recorded.read_text())
    stored["trials"] = stored["trials"][:1]
    stored["large"][0]["products"][0] |= damage
    Path("damaged.json").write_text(json.dumps(stored))
    status, _, printed = fpcheck("baseline reference damaged.json")
    assert (status, printed.count("\n")) == (2, 1)
    assert words in printed


@pytest.mark.usefixtures("few_large_trials")
def test_a_baseline_reports_exactly_what_changed(tmp_path, capsys, monkeypatch):
    class Nudged(sample_engines.Plain):
        def backward(self, network, x, upstream):
            gradients = super().backward(network, x, upstream)
            if len(x) == 129:
                gradients[128, 1] = network.format.next_up(gradients[128, 1])
            return gradients

    file = tmp_path / "base.json"
    assert record_baseline(sample_engines.Plain, file, formats=["e5m2"]) > 50
    (difference,) = compare_baseline(Nudged, file)
    assert (difference.part, difference.results) == ("backward", 1)
    assert "batch 129" in difference.trial
    assert difference.detail.startswith("of 516, up to 1 ulps: [128, 1] was ")

    other_zeros = compare_baseline(sample_engines.FromZero, file)
    assert other_zeros
    assert all(", the sign of zero alone: " in difference.detail for difference in other_zeros)

    monkeypatch.chdir(HELPERS)
    assert main(["baseline", "sample_engines:ForwardOnly", str(file)]) == 1
    assert "lost: the engine has no such pass" in capsys.readouterr().out

    file.write_text(file.read_text().replace('"upstream"', '"up"', 1))
    assert main(["baseline", "reference", str(file)]) == 2
    assert "trial 1 is damaged" in capsys.readouterr().err


@pytest.mark.usefixtures("few_large_trials")
def test_a_baseline_of_our_own_engine_notices_a_changed_construction(tmp_path, monkeypatch):
    def build_for_opposite_gradients(problem):
        return build_network(
            Problem(problem.activation, problem.x, problem.f, problem.h, -problem.g)
        )

    file = tmp_path / "reference.json"
    record_baseline("reference", file, formats=["e4m3"])
    stored = json.loads(file.read_text())
    del stored["large"]  # as in the files of the first release
    file.write_text(json.dumps(stored))
    lines = []
    assert compare_baseline("reference", file, tell=lines.append) == []
    assert lines == ["This baseline holds no large product. Record it again to add them."]

    monkeypatch.setattr(families, "build_network", build_for_opposite_gradients)
    differences = compare_baseline("reference", file)
    assert {difference.part for difference in differences} == {"construction"}


class Reversed(sample_kernels.Kernel):
    def matmul(self, a, b):
        return a[:, ::-1].copy() @ b[::-1].copy()


class Undeclared(sample_kernels.NarrowSplits):
    arithmetic = None


class Loosened(sample_kernels.Kernel):
    """It saturates, and has changed its declaration to say so."""

    arithmetic = sample_kernels.Kernel.arithmetic | {"saturates": True}

    def store(self, sums):
        return self.format.round(np.clip(sums, -self.format.largest, self.format.largest))


def test_no_worse_passes_another_order(recorded):
    lines = []
    assert compare_baseline(Reversed, recorded, allow="no-worse", tell=lines.append) == []
    assert any(line.startswith("bfloat16: as accurate. The changed results") for line in lines)
    assert "bfloat16: the changed results keep the recorded declaration." in lines


def test_no_worse_holds_an_engine_to_what_it_declared_when_recorded(recorded):
    differences = compare_baseline(Loosened, recorded, allow="no-worse")
    assert any("breaks the recorded declaration" in difference.detail for difference in differences)


def test_no_worse_refuses_a_loss_on_long_sums_with_no_declaration(recorded, tmp_path):
    stored = json.loads(recorded.read_text())
    del stored["declaration"]  # as in the files of earlier releases
    file = tmp_path / "undeclared.json"
    file.write_text(json.dumps(stored))
    lines = []
    differences = compare_baseline(Undeclared, file, allow="no-worse", tell=lines.append)
    assert differences
    assert all("error against the exact result" in difference.detail for difference in differences)
    assert "bfloat16: the engine declares no arithmetic, so accuracy alone was judged." in lines


@pytest.mark.usefixtures("few_large_trials")
def test_the_command_tells_changed_bits_from_worse_ones(fpcheck):
    Path("kernels.py").write_text(
        "import numpy as np\n"
        "def plain(a, b): return (np.float32(a) @ np.float32(b)).astype(a.dtype)\n"
        "def wide(a, b): return (np.float64(a) @ np.float64(b)).astype(a.dtype)\n"
    )
    assert fpcheck("baseline kernels:plain base.json --record --format float16")[0] == 0
    status, printed, _ = fpcheck("baseline kernels:wide base.json")
    assert (status, "float16: better." in printed) == (1, True)
    status, printed, _ = fpcheck("baseline kernels:wide base.json --allow no-worse")
    assert (status, printed.endswith("results changed, and are no worse.\n")) == (0, True)
    assert fpcheck("baseline kernels:wide base.json --record --allow no-worse")[0] == 2
