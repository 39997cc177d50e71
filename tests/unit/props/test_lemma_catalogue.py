"""The prover's honesty, the book's reach, and `fpcheck prove`."""

import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.cli import main
from fpcheck.harness.for_all import property_of
from fpcheck.harness.runner import Runner
from fpcheck.props import test_lemmas
from fpcheck.props.lemmas import BOOK, label, look_up, networks
from fpcheck.props.solver import Clauses, Implication, Number, circuits, exhaust, lemma, prove
from fpcheck.props.solver.arrays import Arrays
from fpcheck.reference import (
    BadInput,
    NotCovered,
    Problem,
    build_network,
    evaluate,
    get_activation,
    get_format,
)
from fpcheck.reference.constructions.flat_tail import weights
from fpcheck.reference.networks import engine
from fpcheck.tools import prove as proofs

E4M3 = get_format("e4m3")


def book(name):
    return look_up(name)[0]


def witness_of(result):
    return {letter: float.fromhex(text) for letter, text in result.witness.items()}


def test_the_published_wipe_fails_in_numpy_on_the_witness():
    result = prove(book("wipe-as-published"), "float16")
    t, C = (np.float16(witness_of(result)[letter]) for letter in "tC")
    assert (result.verdict, result.passed) == ("refuted", True)
    assert abs(float(t)) < abs(float(np.spacing(abs(C)))) / 2
    assert (t + C) - C != 0


def test_the_known_counterexample_is_outside_the_corrected_premise():
    fmt, case = get_format("float16"), {"t": float(np.float16(-0.003)), "C": 8.0}
    assert book("wipe-as-published").on_numbers(fmt, case).claims["claim"][:2] == (True, False)
    assert book("wipe").on_numbers(fmt, case).claims["identity"][:2] == (False, False)


@pytest.mark.parametrize("entry", [it for it in BOOK if not it.false], ids=label)
def test_a_weakened_variant_in_place_of_the_claim_fails(entry):
    fmt = get_format("e5m2")

    def weakened(*numbers):
        return Clauses(entry.body(*numbers).variants, {})

    for decide in (prove, exhaust):
        result = decide(replace(entry, body=weakened), fmt)
        assert not result.passed
        assert result.verdict == ("unknown" if entry.counterexample else "refuted")


@pytest.mark.parametrize("fmt", ["e3m4", "e4m3fnuz", "e5m2fnuz", "e4m3fn_sat", "e5m2fnuz_sat"])
def test_the_book_in_the_other_8_bit_formats(fmt):
    results = [prove(entry, fmt) for entry in BOOK if entry.applies(get_format(fmt))]
    assert len(results) >= 14
    assert [result.describe() for result in results if not result.passed] == []


@pytest.mark.parametrize("fmt", ["float16", "bfloat16", "float32", "float64"])
def test_the_wipe_in_the_wide_formats(fmt):
    assert prove(book("wipe"), fmt).verdict == "proved"


@pytest.mark.parametrize("name", ["wipe", "sterbenz", "scaling", "transfer"])
def test_the_float_theory_gives_the_same_verdict(name):
    assert prove(book(name), "float16", float_theory=True).verdict == "proved"


@pytest.mark.parametrize(
    ("body", "verdict", "words"),
    [
        (lambda x: Implication(x < x, x == 1), "unknown", "no input meets the premise"),
        (lambda x: Implication(True, x + 1 > x), "refuted", "x = "),
        (lambda x: Implication(True, x > 1, [x == x, x > 1]), "unknown", "step 2"),
        (
            lambda x: Clauses({"a": Implication(True, x == x)}, {"b": Implication(True, x == x)}),
            "proved",
            "must be refuted, but holds",
        ),
    ],
)
def test_what_must_not_pass(body, verdict, words):
    result = prove(lemma("mine")(body), E4M3)
    assert (result.verdict, result.passed) == (verdict, False)
    assert words in result.describe()


def test_a_true_statement_marked_false_and_a_vacuous_one_do_not_pass():
    assert not prove(lemma("mine", false=True)(lambda x: Implication(True, x == x)), E4M3).passed
    assert exhaust(lemma("mine")(lambda x: Implication(x < x, x == 1)), E4M3).verdict == "unknown"


def test_a_time_out_is_unknown():
    result = prove(book("monotone"), "float32", seconds=0.2)
    assert (result.verdict, result.passed) == ("unknown", False)


def test_a_model_that_the_engine_does_not_replay_is_no_refutation(monkeypatch):
    monkeypatch.setattr(circuits, "rounds_up", lambda guard, sticky, odd: guard)
    result = prove(book("wipe"), E4M3)
    assert (result.verdict, result.passed) == ("unknown", False)
    assert "does not replay" in result.note


@pytest.mark.parametrize(
    "body",
    [
        lambda x: x,
        lambda x: x + 0.1,
        lambda x: x and x,
        lambda x: x / x,
        lambda x: Implication(True, x + 1),
    ],
)
def test_a_malformed_lemma_is_named(body):
    with pytest.raises(BadInput, match="lemma mine"):
        prove(lemma("mine")(body), E4M3)


def test_limits():
    with pytest.raises(NotCovered, match="limit"):
        exhaust(book("wipe"), "float16")
    with pytest.raises(NotCovered, match="not stated"):
        prove(book("relu-detector"), "e4m3fn")


@pytest.mark.parametrize("test", ["test_proof", "test_enumeration", "test_sampling"])
def test_each_lemma_property_fails_on_a_broken_engine(test, monkeypatch):
    def add(fmt, a, b):  # every sum comes out one place too low
        total = np.nan_to_num(engine.add(fmt, a, b))
        return fmt.from_ordinals(fmt.ordinals(total) - 1)

    monkeypatch.setattr(Arrays, "add", staticmethod(add))
    results = []
    runner, instance = Runner(0, 1, results.append), test_lemmas.Instance(book("twin"), E4M3)
    run, arguments = getattr(test_lemmas, test), (runner, instance)
    if property_of(run):
        run, arguments = property_of(run).run, (runner, test_lemmas.cell_of(instance))
    with pytest.raises(pytest.fail.Exception):
        run(*arguments)
    assert [result.passed for result in results] == [False]


@given(st.data())
def test_network_passes_are_the_engine_s_wherever_they_are_finite(data):
    fmt = data.draw(strategies.theorem_formats())
    network = data.draw(strategies.networks(strategies.activations(fmt, families=False)))
    x, y = (data.draw(strategies.batches(fmt, 3, it)) for it in (network.inputs, network.outputs))
    columns = ([Number(Arrays(), fmt, column) for column in batch.T] for batch in (x, y))
    *passes, finite = networks.network_passes(network, *columns)
    for ours, theirs in zip(passes, evaluate(network, x, y), strict=True):
        ours = np.column_stack([np.broadcast_to(it.value, 3) for it in ours])
        assert np.array_equal(ours[finite], theirs[finite], equal_nan=True)


def test_lemma_3_4_on_a_float16_network():
    assert prove(book("lemma-3.4/relu"), "float16").verdict == "proved"


def test_a_network_with_a_gradient_is_refuted(monkeypatch):
    problem, _ = networks.three_point_network("relu", E4M3)
    leaking = Problem(get_activation("relu", E4M3), problem.x, problem.f, [240] * 3, [0, 1, 0])
    monkeypatch.setattr(
        networks, "three_point_network", lambda *_: (problem, build_network(leaking))
    )
    result = prove(book("lemma-3.4/relu"), E4M3)
    assert (result.verdict, witness_of(result)["x"]) == ("refuted", E4M3.smallest)


@given(st.data())
def test_the_builder_picks_the_weights_of_the_transfer_lemma(data):
    fmt = data.draw(strategies.theorem_formats(max_bits=32))
    m = data.draw(strategies.floats(fmt, min_value=1, max_value=fmt.next_down(2)))
    first, second = weights.transfer(fmt, m, 1.0, *[weights.Stage(fmt.largest, 1.0)] * 2)
    assert first == fmt.round_exact(1 / Fraction(m))
    assert second in (1, fmt.next_up(1))
    assert book("transfer").on_numbers(fmt, {"m": m, "w": first}).claims["claim"].premise


def cvc5_answer(path):
    cvc5 = pytest.importorskip("cvc5", reason="install the test extra")
    terms = cvc5.TermManager()
    solver, symbols = cvc5.Solver(terms), cvc5.SymbolManager(terms)
    parser = cvc5.InputParser(solver, symbols)
    script = "\n".join(line for line in path.read_text().splitlines() if ":status" not in line)
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, script, path.name)
    answers = ""
    while not (command := parser.nextCommand()).isNull():
        answers += command.invoke(solver, symbols)
    return answers.strip()


def test_the_command_s_results_and_export(tmp_path, capsys):
    names = ["wipe", "wipe-as-published", "twin", "scaling", "finite-intermediates-as-published"]
    outputs = ["--json", str(tmp_path / "r.json"), "--smt2", str(tmp_path / "smt")]
    assert main(["prove", *names, "--format", "e5m2", *outputs]) == 0
    assert (
        "as expected: wipe-as-published in float8_e5m2: refuted at t = " in capsys.readouterr().out
    )
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["version"] == 1
    assert [it["statement"] for it in report["results"]] == names
    assert set(report["results"][1]["witness"]) == {"t", "C"}
    files = sorted((tmp_path / "smt").iterdir())
    assert len(files) == sum(it["cases"] for it in report["results"])
    answers = [cvc5_answer(path) for path in files]
    assert set(answers) == {"sat", "unsat"}
    for path, answer in zip(files, answers, strict=True):
        assert path.read_text().startswith(f"(set-logic QF_BV)\n(set-info :status {answer})")


OWN = """
from fpcheck.props.solver import Implication, lemma
grows = lemma("grows")(lambda x: Implication(True, x + 1 > x))
"""


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("twin sterbenz --format e4m3,e4m3fn", 0, "proved"),
        ("own_lemmas:grows --format fp16", 1, "FAILED: grows in float16: refuted at x = "),
        ("monotone --format fp32 --timeout 0.1", 3, "UNKNOWN"),
        ("relu-detector --format e4m3fn", 3, "not stated"),
        ("wype --format fp16", 2, "unknown lemma"),
        ("nowhere:grows --format fp16", 2, "does not load"),
        ("own_lemmas:lemma --format fp16", 2, "not a lemma"),
        ("twin --format fp16 --timeout nan", 2, "positive number"),
        ("twin --format fp16 --json no/r.json", 2, "does not exist"),
        ("twin --format fp16 --smt2 own_lemmas.py", 2, "exists"),
        ("twin", 2, "required"),
    ],
)
def test_exit_statuses(line, status, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_lemmas.py").write_text(OWN)
    try:
        found = main(["prove", *line.split()])
    except SystemExit as leaving:
        found = leaving.code
    assert found == status
    assert words in "".join(capsys.readouterr())


def test_the_whole_book_says_what_it_leaves_out(monkeypatch, capsys):
    monkeypatch.setattr(proofs, "CATALOGUE", (book("sterbenz"), book("monotone")))
    assert main(["prove", "--format", "fp32"]) == 0
    assert "not tried: monotone in float32" in capsys.readouterr().err
    assert main(["prove", "--format", "fp32", "--all", "--timeout", "0.5"]) == 3


def test_the_whole_sign_circuit_is_proved():
    (result,) = proofs.prove(["sign-circuit"], formats=["e4m2"])
    assert (result.verdict, result.cases) == ("proved", 9)
