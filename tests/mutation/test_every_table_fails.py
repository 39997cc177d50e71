"""Plant faults under the proof of Theorem 3.1 for every table, and see each refuted by a table."""

import json
from dataclasses import replace

import faulty_builders
import pytest
from faulty_builders import FAULTS, OTHER_H, OTHER_Z, F, G, H, Z

from fpcheck.harness.claims import Refuted
from fpcheck.harness.pieces import Pieces
from fpcheck.harness.runner import Runner
from fpcheck.props import test_every_table, test_theorems
from fpcheck.props.every_table import proof, steps
from fpcheck.props.every_table.proof import prove_tables
from fpcheck.props.every_table.tables import every_table
from fpcheck.reference import THEOREM_ACTIVATIONS, NotCovered, get_activation
from fpcheck.reference.constructions.flat_tail import builders, gradients
from fpcheck.reference.constructions.flat_tail.detectors import Detectors
from fpcheck.tools import prove as prove_command


def few_tables(name, fmt="e4m3"):
    """The ends of each range, and the numbers at which the faults are planted."""
    whole = every_table(get_activation(name, fmt))

    def few(values, *inner):
        ends = [min(values), -0.0, 0.0, whole.activation.format.smallest, max(values)]
        return tuple(ends + [value for value in inner if value in values])

    h = few(whole.h, H, OTHER_H)
    return replace(
        whole,
        z=few(whole.z, Z, 1.375, OTHER_Z),
        f=few(whole.f, F, -144.0),
        h=h,
        g=few(whole.g, G),
        bounds=tuple(sorted({abs(size) for size in h})),
    )


@pytest.fixture(autouse=True)
def _monotone_is_proved_elsewhere(monkeypatch, request):
    if "monotone" not in request.node.name:
        monkeypatch.setattr(proof, "_check_monotone", lambda *_: iter([1]))


@pytest.mark.parametrize("fmt", ["e4m3", "e5m2"])
@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
def test_the_builder_is_proved(name, fmt):
    result, problem = prove_tables(few_tables(name, fmt), seconds=60)
    assert (result.verdict, result.passed, problem) == ("proved", True, None)
    assert "Only sampled: a gadget's units depend on its arguments alone" in result.assumed


def require_refuted(tables, found_by, **options):
    result, problem = prove_tables(tables, seconds=60, **options)
    assert (result.verdict, result.passed) == ("refuted", False), result.note
    assert f"this fails: {found_by}:" in result.note
    with pytest.raises(Refuted):
        test_theorems.test_theorem_3_1(problem, 7)
    return problem


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_a_fault_is_refuted_by_a_table_that_the_real_builder_gets_right(fault, monkeypatch):
    with monkeypatch.context() as patch:
        fault(patch)
        problem = require_refuted(few_tables("tanh"), FAULTS[fault])
    assert len(problem) <= 5
    assert test_theorems.test_theorem_3_1(problem, 7) > 0


def test_the_table_is_the_one_triple_or_the_two_points(monkeypatch):
    faulty_builders.one_triple(monkeypatch)
    problem = require_refuted(few_tables("tanh"), "gradient circuit")
    assert (problem.x.tolist(), problem.h.tolist(), problem.g.tolist()) == ([[Z]], [H], [[G]])
    monkeypatch.undo()
    faulty_builders.two_rows_meet(monkeypatch)
    assert sorted(require_refuted(few_tables("tanh"), "outline").x[:, 0]) == [OTHER_Z, Z]


def test_intervals_prove_relu_with_the_lemma_monotone(monkeypatch):
    result, _ = prove_tables(few_tables("relu"), seconds=60, by_intervals=True)
    assert result.verdict == "proved"
    assert "reads z only in the product" in result.assumed
    monkeypatch.setattr(proof.solver, "prove", lambda *_, **__: replace(result, passed=False))
    assert (
        prove_tables(few_tables("relu"), seconds=60, by_intervals=True).result.verdict == "unknown"
    )


def test_a_first_unit_with_no_slope_at_one_product_is_not_proved(monkeypatch):
    real = gradients.first_bias
    monkeypatch.setattr(gradients, "first_bias", lambda at, p: -p if p == -2 else real(at, p))
    result, _ = prove_tables(few_tables("relu"), seconds=60, by_intervals=True)
    assert (result.verdict, "this fails: inner gate" in result.note) == ("unknown", True)


def first_unit_at_the_end_of_the_line(patch):
    real = gradients._place_first_unit
    patch.setattr(gradients, "_place_first_unit", lambda at, w, z: real(at, w, min(z, 16.0)))


@pytest.mark.parametrize(
    ("fault", "found_by"),
    [
        (faulty_builders.one_triple, "gradient circuit"),
        (faulty_builders.one_value, "value circuit"),
        (faulty_builders.one_path, "inner gate"),
        (faulty_builders.one_wide_threshold, "thresholds"),
        (faulty_builders.overflow_under_another_h, "gradient circuit"),
        (first_unit_at_the_end_of_the_line, "inner gate"),
    ],
)
def test_intervals_refute_a_fault(fault, found_by, monkeypatch):
    tables = few_tables("relu")
    fault(monkeypatch)
    require_refuted(tables, found_by, by_intervals=True)


def test_intervals_notice_a_question_about_a_bias(monkeypatch):
    def plan_paths(*arguments):
        return [path._replace(bias=path.bias or 1.0) for path in real(*arguments)]

    real = gradients.plan_paths
    monkeypatch.setattr(gradients, "plan_paths", plan_paths)
    result, _ = prove_tables(few_tables("relu"), seconds=60, by_intervals=True)
    assert (result.passed, "should only pass on" in result.note) == (False, True)


def test_a_builder_that_is_wrong_only_with_progress_is_refuted(monkeypatch):
    def all_gradient_terms(table, detectors, bound, progress):
        return [] if progress else real(table, detectors, bound, progress)

    real = builders._all_gradient_terms
    monkeypatch.setattr(builders, "_all_gradient_terms", all_gradient_terms)
    assert prove_tables(few_tables("relu"), seconds=60).result.verdict == "refuted"


def test_a_gadget_may_not_survey_what_was_built(monkeypatch):
    def hit(self, z, bias, gradient=1.0):
        is_spoilt = z == [Z] and list(self._misses) == [(OTHER_Z,)]
        return real(self, [OTHER_Z] if is_spoilt else z, bias, gradient)

    real = Detectors.hit
    monkeypatch.setattr(Detectors, "hit", hit)
    result, _ = prove_tables(few_tables("relu"), seconds=60)
    assert (result.passed, "built before it" in result.note) == (False, True)


def test_a_second_circuit_is_not_proved(monkeypatch):
    def all_value_terms(table, detectors, bound):
        builders.Circuit(detectors.circuit.points, 1, 7)
        return real(table, detectors, bound)

    real = builders._all_value_terms
    monkeypatch.setattr(builders, "_all_value_terms", all_value_terms)
    assert "a circuit out of turn" in prove_tables(few_tables("relu"), seconds=60).result.note


def test_an_error_in_the_plan_of_the_banks_gives_its_table(monkeypatch):
    real = builders.plan_banks
    monkeypatch.setattr(builders, "plan_banks", lambda at, h, f: 1 / h and real(at, h, f))
    result, problem = prove_tables(few_tables("tanh"), seconds=60)
    assert (result.verdict, problem.largest_upstream) == ("unknown", 0)


def test_a_narrower_range_fails_for_the_six_and_is_stated_for_others():
    narrowed = replace(few_tables("relu"), z=(-4.0, 0.0, 4.0))
    result, _ = prove_tables(narrowed, seconds=60)
    assert (result.verdict, "only |x| ≤ 4 " in result.note) == ("unknown", True)
    result, _ = prove_tables(few_tables("softplus", "e4m2"), seconds=60)
    assert (result.verdict, "the builder narrows" in result.note) == ("proved", True)


def test_a_proof_for_some_max_h_says_so_in_its_own_line():
    tables = few_tables("relu")
    assert "max|h|" not in prove_tables(tables, seconds=60).result.note
    result, _ = prove_tables(replace(tables, bounds=(H, 240.0)), seconds=60)
    assert result.verdict == "proved"
    assert "whose max|h| is 0.75 or 240;" in result.note
    assert "whose max|h| is 0.75 or 240." in result.assumed


def test_the_engine_guards_against_a_contract_that_misses_a_fault(monkeypatch):
    monkeypatch.setattr(proof.Contracts, "checks", lambda _: {})
    faulty_builders.one_path(monkeypatch)
    require_refuted(few_tables("tanh"), "assembly")


def test_a_harmless_unit_outside_the_gadgets_is_unknown(monkeypatch):
    def all_value_terms(table, detectors, bound):
        detectors.circuit.unit(2, (), 1.0)
        return real(table, detectors, bound)

    real = builders._all_value_terms
    monkeypatch.setattr(builders, "_all_value_terms", all_value_terms)
    result, problem = prove_tables(few_tables("relu"), seconds=60)
    assert (result.verdict, result.passed, problem) == ("unknown", False, None)
    assert "belongs to no gadget" in result.note


def test_a_refusal_is_unknown_and_gives_its_table(monkeypatch):
    def inner_gate(detectors, z, g):
        if (z, g) == ([Z], [G]):
            raise NotCovered("too hard")
        return real(detectors, z, g)

    real = gradients.inner_gate
    monkeypatch.setattr(gradients, "inner_gate", inner_gate)
    result, problem = prove_tables(few_tables("relu"), seconds=60)
    assert (result.verdict, problem.x.tolist(), problem.g.tolist()) == ("unknown", [[Z]], [[G]])
    assert "too hard" in result.note


def test_a_sum_that_zero_changes_breaks_the_step(monkeypatch):
    monkeypatch.setattr(steps, "add", lambda fmt, a, b: fmt.round(a + b + fmt.smallest))
    result, _ = prove_tables(few_tables("relu"), seconds=60)
    assert (result.verdict, "step: adding 0" in result.note) == ("unknown", True)


def test_a_time_out_is_unknown():
    result, _ = prove_tables(few_tables("relu"), seconds=1e-9)
    assert (result.verdict, result.passed, result.assumed) == ("unknown", False, None)


def test_a_stopped_proof_goes_on_and_finds_a_fault_in_what_was_left(monkeypatch):
    tables, passed = few_tables("tanh"), {}
    whole, _ = prove_tables(tables, seconds=60, piece=Pieces(keep=passed.__setitem__).run)
    assert prove_tables(tables, seconds=60, piece=Pieces(passed).run).result.note == whole.note
    faulty_builders.one_wide_threshold(monkeypatch)
    del passed["value circuits"]
    require_refuted(tables, "hit", piece=Pieces(passed).run)


def test_the_night_saves_the_table_as_a_case(monkeypatch):
    monkeypatch.setattr(test_every_table, "every_table", lambda _: few_tables("tanh"))
    faulty_builders.one_triple(monkeypatch)
    results, details = [], []
    runner = Runner(seed=0, effort=1, record=results.append, detail=details.append)
    with pytest.raises(pytest.fail.Exception, match="refuted"):
        test_every_table.test_theorem_3_1_for_every_table(runner, get_activation("tanh", "e4m3"))
    assert [result.verdict for result in results] == ["refuted"]
    with pytest.raises(Refuted):
        exec(details[0]["find"]["reproducer"], {"__name__": "__main__"})


def test_the_command_prints_a_table_on_which_build_fails(fpcheck, monkeypatch, tmp_path):
    monkeypatch.setattr(prove_command, "every_table", lambda _: few_tables("tanh"))
    faulty_builders.two_rows_meet(monkeypatch)
    status, out, _ = fpcheck("prove theorem-3.1 --format e4m3 --activation tanh --json found.json")
    assert status == 1
    assert json.loads((tmp_path / "found.json").read_text())["results"][0]["verdict"] == "refuted"
    command, *table = out.split("and run: fpcheck ")[1].splitlines()
    (tmp_path / "table.csv").write_text("\n".join(table))
    assert fpcheck(command)[0] == 1
    monkeypatch.undo()
    monkeypatch.chdir(tmp_path)
    assert fpcheck(command)[0] == 0


def test_the_command_gives_each_activation_its_verdict_and_says_the_limits(fpcheck, monkeypatch):
    monkeypatch.setattr(prove_command, "every_table", lambda chosen: few_tables(chosen.name))
    status, out, _ = fpcheck("prove twin theorem-3.1 --format e4m3")
    assert status == 0
    assert [
        name for name in THEOREM_ACTIVATIONS if f"({name}) in float8_e4m3: proved" not in out
    ] == []
    assert out.count("Covered: d = 1 and depth 7.") == out.count("twin:") == 1


def test_the_tables_are_all_that_the_theorem_allows():
    tables = every_table(get_activation("tanh", "e5m2"))
    assert [len(numbers) for numbers in (tables.z, tables.f, tables.h, tables.g)] == [
        234,
        248,
        122,
        248,
    ]
    assert (max(tables.z), max(tables.f), max(tables.h)) == (16384, 57344, 1)
    assert set(tables.bounds) == {abs(h) for h in tables.h}


def test_an_interrupted_command_says_what_it_finished(fpcheck, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(prove_command, "prove_tables", interrupt)
    status, _, err = fpcheck("prove twin theorem-3.1 --format e4m3")
    assert (status, "finished: twin in float8_e4m3: proved" in err) == (130, True)
