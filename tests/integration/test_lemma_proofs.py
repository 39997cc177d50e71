"""Proofs in the formats that `make check` leaves out, and second opinions on the solver."""

import json
from pathlib import Path

import pytest

from fpcheck import proofs
from fpcheck.props.lemmas import CATALOGUE, look_up
from fpcheck.props.solver import prove
from fpcheck.reference import get_format


@pytest.mark.parametrize("fmt", ["e3m4", "e4m3fnuz", "e5m2fnuz", "e4m3fn_sat", "e5m2fnuz_sat"])
def test_the_catalogue_in_the_other_8_bit_formats(fmt):
    results = [prove(lemma, fmt) for lemma in CATALOGUE if lemma.applies(get_format(fmt))]
    assert len(results) >= 14
    assert [result.describe() for result in results if not result.passed] == []


@pytest.mark.parametrize("fmt", ["float16", "bfloat16", "float32", "float64"])
def test_the_wipe_in_the_wide_formats(fmt):
    assert prove(*look_up("wipe"), fmt).verdict == "proved"


@pytest.mark.parametrize(
    ("name", "fmt"),
    [
        ("monotone", "float32"),
        ("round-to-odd", "float64"),
        ("sum-of-two", "float32"),
        ("sum-on-a-grid", "float16"),
        ("sum-in-a-tail", "float32"),
    ],
)
def test_the_lemmas_that_need_free_results_in_a_wide_format(name, fmt):
    result = prove(*look_up(name), fmt)
    assert (result.verdict, result.passed) == ("proved", True)
    assert "left free" in result.assumed


def test_lemma_3_4_on_a_float16_network():
    assert prove(*look_up("lemma-3.4/relu"), "float16").verdict == "proved"


def test_the_whole_sign_circuit_is_proved():
    (result,) = proofs.prove(["sign-circuit"], formats=["e4m2"])
    assert (result.verdict, result.cases) == ("proved", 9)


@pytest.mark.parametrize("name", ["wipe", "sterbenz", "scaling", "transfer"])
def test_the_float_theory_gives_the_same_verdict(name):
    assert prove(*look_up(name), "float16", float_theory=True).verdict == "proved"


def cvc5_answer(path):
    """What a second solver says of an exported query, without being told Z3's answer."""
    cvc5 = pytest.importorskip("cvc5", reason="install the test extra")
    terms = cvc5.TermManager()
    solver, symbols = cvc5.Solver(terms), cvc5.SymbolManager(terms)
    if "(set-logic QF_BV)" in path.read_text():
        solver.setOption("bitblast", "eager")
    parser = cvc5.InputParser(solver, symbols)
    script = "\n".join(line for line in path.read_text().splitlines() if ":status" not in line)
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, script, path.name)
    answers = ""
    while not (command := parser.nextCommand()).isNull():
        answers += command.invoke(solver, symbols)
    return answers.strip()


def test_a_second_solver_checks_a_proof_with_free_results_and_its_facts(tmp_path):
    result = prove(*look_up("monotone"), "e3m3", smt2=tmp_path)
    assert len(list(tmp_path.iterdir())) == result.cases
    logics = {"sum-free": "QF_BV", "product-free": "QF_BV"}
    logics |= {f"fact-sum-{fact}": "QF_LRA" for fact in ("order", "size", "grid")}
    logics |= {f"fact-product-{fact}": "QF_NIA" for fact in ("bounds", "order")}
    for label, logic in logics.items():
        path = tmp_path / f"monotone.e3m3.{label}.smt2"
        assert path.read_text().startswith(f"(set-logic {logic})\n(set-info :status unsat)")
        assert cvc5_answer(path) == "unsat"


def test_the_results_and_the_exported_queries_of_the_command(fpcheck):
    names = ["wipe", "wipe-as-published", "twin", "scaling", "finite-intermediates-as-published"]
    status, out, _ = fpcheck(f"prove {' '.join(names)} --format e5m2 --json r.json --smt2 smt")
    assert status == 0
    assert "as expected: wipe-as-published in float8_e5m2: refuted at t = " in out

    report = json.loads(Path("r.json").read_text())
    assert report["version"] == 1
    assert [result["statement"] for result in report["results"]] == names
    assert set(report["results"][1]["witness"]) == {"t", "C"}

    queries = sorted(Path("smt").iterdir())
    assert len(queries) == sum(result["cases"] for result in report["results"])
    answers = [cvc5_answer(path) for path in queries]
    assert set(answers) == {"sat", "unsat"}
    for path, answer in zip(queries, answers, strict=True):
        assert path.read_text().startswith(f"(set-logic QF_BV)\n(set-info :status {answer})")
