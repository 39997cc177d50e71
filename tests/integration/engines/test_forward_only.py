"""An engine whose `backward` is misspelt is never said to pass without a word about that."""

import json
from pathlib import Path

import pytest

from fpcheck.engines import compare_baseline, record_baseline

ENGINE = """
from fpcheck.reference import forward

class Misspelt:
    formats = ("e5m2",)
    activations = ("relu",)

    def forward(self, network, x):
        return forward(network, x)

    def backwards(self, network, x, upstream):
        return 0 * x
"""


def test_the_summary_and_the_report_say_so(suite):
    Path("misspelt.py").write_text(ENGINE)
    result = suite("misspelt:Misspelt", "-k", "ties", "--fpcheck-report=report")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["engine-ties *forward pass only*no `backward` method*"])
    (stored,) = json.loads(Path("report/report.json").read_text())["results"]
    assert "forward pass only" in stored["note"]
    assert "## Not run\n\n- 1 test: the backward pass" in Path("report/summary.md").read_text()


@pytest.mark.usefixtures("few_large_trials")
def test_a_baseline_says_so(tmp_path):
    names, lines = {}, []
    exec(ENGINE, names)
    record_baseline(names["Misspelt"], tmp_path / "baseline.json", tell=lines.append)
    assert lines[-1].startswith("Recorded: the forward pass only")
    assert compare_baseline(names["Misspelt"], tmp_path / "baseline.json", tell=lines.append) == []
    assert lines[-1].startswith("Compared: the forward pass only")
