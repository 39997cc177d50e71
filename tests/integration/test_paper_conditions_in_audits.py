"""The paper's conditions in an audit's text, JSON and page. They decide nothing."""

import html
import json

import pytest

from fpcheck.audit import audit
from fpcheck.cli import main


@pytest.mark.parametrize(
    ("name", "fmt", "status", "second", "gaps", "words"),
    [
        ("relu", "e4m3", 0, "met", [], "δ₁ = 1 has σ = 1 and σ′ = 1; k=0, η₀=1, η₁=0, η₂=0"),
        ("x^2", "e4m3", 3, "met", ["theorem-3.1", "theorem-3.2"], "not build either theorem"),
        ("sin", "e4m3", 0, "met", ["theorem-3.2"], "does not build Theorem 3.2"),
        ("leaky_relu(x, 0.75)", "e4m3", 0, "not-met", [], "builds Theorem 3.1 all the same"),
        ("relu(x - 10)", "e4m3", 1, "met", [], "also needs Condition 1"),
        ("relu", "e3m4", 3, "met", [], "σ′(1) = 1"),  # the paper does not cover this format
    ],
)
def test_they_are_shown_everywhere(name, fmt, status, second, gaps, words, tmp_path, capsys):
    stored, page = tmp_path / "audit.json", tmp_path / "audit.html"
    files = "--json", str(stored), "--html", str(page)
    assert main(["audit", name, "--format", fmt, *files]) == status
    for text in (" ".join(capsys.readouterr().out.split()), html.unescape(page.read_text())):
        for wanted in ("second-hand", "paper-condition-2", "paper-condition-3", words):
            assert wanted in text
        assert ("Our gap" in text) == bool(gaps)
    keys = json.loads(stored.read_text())
    assert [(c["statement"], c["outcome"], c["second_hand"]) for c in keys["paper_conditions"]] == [
        ("paper-condition-2", second, True),
        ("paper-condition-3", "met", True),
    ]
    assert keys["our_gaps"] == gaps
    assert not any("paper" in result["statement"] for result in keys["results"])


def test_a_witness_has_hex_floats_and_plain_integers():
    pair, point = (c["witness"] for c in audit("sigmoid", "e4m3").as_json()["paper_conditions"])
    assert (pair["delta_1"], pair["slope_1"]) == ((0.0).hex(), (0.25).hex())
    assert [pair[name] for name in ("k", "eta_0", "eta_1", "eta_2")] == [-2, 1, 2, -2]
    assert point == {"x": (0.0).hex(), "slope": (0.25).hex(), "bound": (0.5).hex()}


def test_they_are_left_out_with_the_theorems():
    without = audit("x^2", "e4m3", implementation=lambda x: x * x, theorems=False)
    for found in (without, audit("x^2", "e4m3").without_theory()):
        assert (found.paper_conditions, found.our_gaps) == ([], [])
        assert "paper_conditions" not in found.as_json()
