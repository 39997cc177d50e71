"""`fpcheck prove`: what it prints, and its exit status."""

from pathlib import Path

import pytest
from hard_lemmas import nearly_associative

from fpcheck.props.lemmas import look_up
from fpcheck.props.lemmas.arithmetic import sterbenz, twin
from fpcheck.props.solver import Result
from fpcheck.tools import prove
from fpcheck.tools.prove_text import proof_lines

OWN_LEMMAS = """
from fpcheck.props.solver import Implication, lemma
grows = lemma("grows")(lambda x: Implication(True, x + 1 > x))
"""


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("twin sterbenz --format e4m3,e4m3fn", 0, "proved"),
        ("twin --format e4m3", 0, f"\ntwin: {twin.summary}\n"),
        ("own_lemmas:grows --format fp16", 1, "FAILED: grows in float16: refuted at x = "),
        ("hard_lemmas:nearly_associative --format fp32 --timeout 0.1", 3, "UNKNOWN"),
        ("round-to-odd --format e4m3", 0, "\nround-to-odd: Exact products of significands were"),
        ("relu-detector --format e4m3fn", 3, "not stated"),
        ("wype --format fp16", 2, "unknown lemma"),
        ("nowhere:grows --format fp16", 2, "does not load"),
        ("own_lemmas:lemma --format fp16", 2, "not a lemma"),
        ("twin --format fp16 --timeout nan", 2, "positive number"),
        ("twin --format fp16 --json no/r.json", 2, "does not exist"),
        ("twin --format fp16 --smt2 own_lemmas.py", 2, "exists"),
        ("twin", 2, "required"),
        ("theorem-3.1 --format e5m2 --activation tanh --timeout 0.001", 3, "UNKNOWN"),
        ("theorem-3.1 --format float32", 3, "up to 8 bits"),
        ("theorem-3.1 --format float16 --activation gelu", 3, "for relu in float16"),
        ("theorem-3.1 --format e4m3 --activation sin", 3, "flat tail"),
        ("theorem-3.1 --format e4m3 --activation max(-x,0)", 3, "flat tail on the left"),
        ("theorem-3.1 --format e4m3fn", 3, "does not cover"),
        ("theorem-3.1 --format e4m3 --activation nothing", 2, "nothing"),
        ("twin --format e4m3 --activation relu", 2, "only for theorem-3.1"),
    ],
)
def test_exit_statuses(fpcheck, line, status, words):
    Path("own_lemmas.py").write_text(OWN_LEMMAS)
    actual_status, out, err = fpcheck(f"prove {line}")
    assert actual_status == status
    assert words in out + err


def test_the_whole_catalogue_says_what_it_leaves_out(fpcheck, monkeypatch):
    monkeypatch.setattr(prove, "CATALOGUE", (sterbenz, nearly_associative))
    status, out, err = fpcheck("prove --format fp32")
    assert status == 0
    assert "not tried: nearly-associative in float32" in err
    assert "nearly-associative" not in out
    assert fpcheck("prove --format fp32 --all --timeout 0.5")[0] == 3


def test_lemmas_of_one_id_get_a_row_each_and_one_summary():
    relu, elu, *_ = lemmas = look_up("lemma-3.4")
    results = [
        Result(lemma.name, "float16", "proved", 1, 0.0, passed=True, activation=lemma.activation)
        for lemma in (relu, elu)
    ]
    lines = proof_lines(results, lemmas)
    assert lines[1:4] == ["lemma-3.4/relu  proved 0.0s", "lemma-3.4/elu   proved 0.0s", ""]
    assert lines[5:] == [f"lemma-3.4: {relu.summary}"]
