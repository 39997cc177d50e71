"""What `@for_all` accepts, and the verdict that each kind of property gets."""

import numpy as np
import pytest
from hypothesis import assume
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness.for_all import Listing, property_of
from fpcheck.harness.runner import Runner
from fpcheck.harness.scope import Scope
from fpcheck.properties import for_all, in_formats, require_rows, with_activations
from fpcheck.reference import BadInput, get_format

NUMBERS = st.integers(0, 1000)


def run(test, scope=None, **options):
    """Each cell's result, and what else the last one told."""
    results, details, declared = [], {}, property_of(test)
    runner = Runner(0, 1, results.append, details.update, **options)
    for cell in declared.over(scope or Scope()):
        try:
            declared.run(runner, cell)
        except pytest.fail.Exception as failure:
            details["printed"] = str(failure)
            assert not results[-1].passed
        else:
            assert results[-1].passed
    return results, details


def over_numbers(function):
    return for_all("law", examples=30, n=NUMBERS)(function)


def test_a_range_gives_a_result_for_each_format():
    @for_all("law", over=in_formats("fp16", "e4m3"), examples=10, a=strategies.floats)
    def law(fmt, a):
        assert fmt.round(a) == a

    results, _ = run(law)
    assert [(result.format, result.verdict, result.cases) for result in results] == [
        ("float16", "sampled", 10),
        ("float8_e4m3", "sampled", 10),
    ]
    assert law(get_format("fp16"), 0.5) is None  # it is still the plain function


def test_the_options_of_a_run_replace_those_of_a_range():
    seen = set()

    @for_all("law", over=with_activations("relu", formats=["fp16"]), examples=2, n=NUMBERS)
    def law(activation, fmt, n):
        seen.add((activation.name, fmt.name))

    run(law)
    run(law, Scope(formats=[get_format("e5m2")], activations=["elu"]))
    assert seen == {("relu", "float16"), ("elu", "float8_e5m2")}


def asserts(n):
    assert n < 10


def returns_false(n):
    return n < 10


def returns_numpy_false(n):
    return np.int64(n) < 10


def calls_pytest_fail(n):
    if n >= 10:
        pytest.fail("too large")


def requires_rows(n):
    return require_rows([True, n < 10], "too large", n=[0, n])


def assumes_and_asserts(n):
    assume(n % 2 == 0)
    assert n < 10


@pytest.mark.parametrize(
    "law",
    [
        asserts,
        returns_false,
        returns_numpy_false,
        calls_pytest_fail,
        requires_rows,
        assumes_and_asserts,
    ],
)
def test_a_false_property_is_refuted_with_its_smallest_case(law):
    (result,), details = run(over_numbers(law))
    assert (result.verdict, details["find"]["case"]["case"]) == ("refuted", {"n": 10})
    assert details["find"]["reproducer"].endswith(f"{law.__name__}(\n    n=10,\n)")


def never_applies(n):
    return 0


def assumes_the_impossible(n):
    assume(n < 0)


def raises(n):
    return 1 // (n - n)


def returns_an_array(n):
    return np.array([n < 0])


def counts_mismatches(n):
    return np.sum(np.array([n]) != n + 1)


def yields(n):
    yield n < 0


def gives_numbers_for_conditions(n):
    return require_rows([n + 1], "not zero")


@pytest.mark.parametrize(
    "law",
    [
        never_applies,
        assumes_the_impossible,
        raises,
        returns_an_array,
        counts_mismatches,
        yields,
        gives_numbers_for_conditions,
    ],
)
def test_a_property_that_decides_nothing_fails_as_unknown(law):
    (result,), _ = run(over_numbers(law))
    assert (result.verdict, result.passed) == ("unknown", False)


@pytest.mark.parametrize("cases", [[], [{}]])
def test_an_empty_listing_fails_as_unknown(cases):
    vacuous = for_all("law", every=lambda runner, subject: Listing(cases, "nothing"))(lambda: 0)
    (result,), _ = run(vacuous)
    assert (result.verdict, result.cases) == ("unknown", 0)


def test_a_failure_is_held_before_it_is_shrunk():
    held = []
    _, details = run(over_numbers(asserts), hold=lambda result, failure: held.append(failure))
    assert [failure["case"]["case"]["n"] > 10 for failure in held] == [True]
    assert details["find"]["case"]["case"]["n"] == 10


def test_a_failure_is_kept_if_the_run_ends_while_it_is_shrunk():
    calls, results = [], []

    @over_numbers
    def law(n):
        calls.append(n)
        raise AssertionError if len(calls) == 1 else KeyboardInterrupt

    declared = property_of(law)
    with pytest.raises(KeyboardInterrupt):
        declared.run(Runner(0, 1, results.append), *declared.over(Scope()))
    assert [result.verdict for result in results] == ["refuted"]


def test_a_case_with_no_form_in_json_is_still_shown():
    @for_all("law", numbers=st.sets(NUMBERS, min_size=1))
    def law(numbers):
        assert not numbers

    (result,), details = run(law)
    assert (result.verdict, "file" in details["find"]) == ("refuted", False)
    assert "numbers={0}" in details["find"]["reproducer"]
    assert "cannot be saved or pasted, because it holds a value of type set" in details["printed"]


def test_a_case_is_kept_as_it_was_before_a_kernel_worked_in_place():
    @for_all("law", x=st.lists(st.integers(-3, 3), min_size=1, max_size=1).map(np.array))
    def law(x):
        expected = np.maximum(x, 0)
        assert (np.abs(x, out=x) == expected).all()

    _, details = run(law)
    assert "x=np.array([-1], " in details["printed"]
    assert details["find"]["case"]["case"]["x"]["array"]["values"] == "-0x1p+0"
    assert "passes when it is tried again" not in details["printed"]


def test_a_failure_that_does_not_repeat_says_so():
    calls = []

    @over_numbers
    def law(n):
        calls.append(n)
        assert len(calls) != 5

    (result,), details = run(law)
    assert (result.verdict, "passes when it is tried again" in details["printed"]) == (
        "refuted",
        True,
    )


def test_a_large_case_is_saved_and_not_cut_short():
    @for_all("law", x=st.just(np.zeros((512, 768))))
    def law(x):
        return require_rows(np.arange(x.size).reshape(x.shape) != 1000, "wrong", x=x)

    (result,), details = run(law)
    assert result.note == "wrong at [1, 232]: x = 0.0"
    assert ("file" in details["find"], "reproducer" in details["find"]) == (True, False)
    assert "too large to print" in details["printed"]


@pytest.mark.parametrize(
    ("declare", "complaint"),
    [
        (lambda: for_all(asserts), "takes an id first"),
        (lambda: for_all("../law", n=NUMBERS), "takes an id first"),
        (lambda: for_all("law", examples=0, n=NUMBERS), "examples must be"),
        (lambda: for_all("law", over="float16", n=NUMBERS), "over must be a range"),
        (lambda: for_all("law")(asserts), "no strategy for n"),
        (lambda: for_all("law", n=NUMBERS, m=NUMBERS)(asserts), "has no argument m"),
        (lambda: for_all("law", n=3)(asserts), "neither a strategy nor"),
        (lambda: for_all("law", n=st.integers)(asserts), "call it, or give a range"),
        (lambda: in_formats(["fp16", "bf16"]), "at least one format"),
        (lambda: with_activations(["relu"]), "takes names"),
        (lambda: for_all("law", n=NUMBERS)(Runner.scaled), "is in a class"),
        (lambda: in_formats(), "at least one format"),
        (lambda: with_activations("relu", formats="fp16"), "a list"),
    ],
)
def test_a_bad_declaration_is_refused_in_a_line(declare, complaint):
    with pytest.raises(BadInput, match=complaint):
        declare()
