"""A case comes back from its file, and from its printed program, bit for bit."""

import json
import runpy

import hypothesis
import ml_dtypes
import numpy as np
import pytest
from locations import DATA

from fpcheck.harness.case_values import CannotBeSaved, decode, encode
from fpcheck.harness.claims import Claim
from fpcheck.harness.documents import read_document
from fpcheck.harness.reproducers import reproducer
from fpcheck.harness.saved_cases import SavedFile, case_file_of, cases_in
from fpcheck.harness.scope import Scope
from fpcheck.props.catalogue import built_in_claim, built_in_properties
from fpcheck.reference import get_format

DRAWN = [declared for declared in built_in_properties() if declared.every is None]
VALUES = [
    -0.0,
    float("nan"),
    5e-324,
    10**30,
    True,
    None,
    "σ",
    b"\x00\xff",
    (1.5,),
    [(), [-float("inf")]],
    {"key": (1, 2)},
    np.float16(0.1),
    np.float64(1 / 3),
    np.bool_(True),
    np.arange(900) / 7,
    np.array([[-0.0, np.nan, np.inf]], np.float32),
    np.array([1 / 3], ml_dtypes.bfloat16),
    np.array([2**53], np.int64),
    np.zeros((0, 3)),
    np.array(1.5),
    np.arange(6.0).reshape(2, 3).T,
    np.arange(12, dtype=ml_dtypes.bfloat16).reshape(3, 4)[::-1, 1::2],
    np.broadcast_to(np.float16([1, 2]), (3, 2)),
    np.dtype("float16"),
    ml_dtypes.bfloat16,
]


def fingerprint(value):
    if isinstance(value, np.ndarray | np.generic):
        strides = None if value.flags.c_contiguous else value.strides
        return type(value), value.dtype, value.shape, strides, value.tobytes()
    return type(value), repr(value)


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_survives_its_file(value):
    stored = json.loads(json.dumps(encode(value), allow_nan=False))
    assert fingerprint(decode(stored)) == fingerprint(value)


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_survives_its_program(value, pytester):
    pytester.syspathinsert()
    pytester.makepyfile(keeper="kept = []\ndef keep(value): kept.append(value)")
    import keeper

    program = reproducer(Claim("law", keeper.keep), {"value": value})
    runpy.run_path(str(pytester.makepyfile(program=program)))
    assert fingerprint(keeper.kept[-1]) == fingerprint(value)


@pytest.mark.parametrize(
    "value",
    [{1}, 1j, {1: 2}, np.array([2**53 + 1]), np.array(["a"]), np.array([1j]), np.zeros(2**22 + 1)],
    ids=repr,
)
def test_a_value_that_would_come_back_changed_is_not_saved(value):
    with pytest.raises(CannotBeSaved):
        encode(value)


@pytest.mark.parametrize("declared", DRAWN, ids=lambda declared: declared.claim.name)
def test_every_drawn_case_survives_its_file(declared):
    scope = Scope(formats=[get_format("e4m3"), get_format("float32")], activations=["relu"])
    cell, *_ = list(declared.over(scope)) or declared.over(Scope())

    @hypothesis.settings(max_examples=3)
    @hypothesis.given(declared.cases_in(cell))
    def check(case):
        content = case_file_of(declared.claim, case, declared.heading(cell)).content
        (saved,) = cases_in(json.loads(json.dumps(content, allow_nan=False)))
        claim = built_in_claim(saved.claim)
        assert reproducer(claim, saved.arguments_for(claim)) == reproducer(claim, case)

    check()


@pytest.mark.parametrize("path", sorted(DATA.glob("find-*.json")), ids=lambda path: path.stem)
def test_a_case_of_version_1_replays_and_is_written_as_it_was(path):
    (saved,) = SavedFile.open(path).cases
    claim = built_in_claim(saved.claim)
    case = saved.arguments_for(claim)
    assert claim(case) > 0
    assert case_file_of(claim, case, saved.heading) == (path.name, read_document(path))


def test_an_engine_case_of_version_1_opens_as_any_other():
    (path,) = DATA.glob("engine-*.json")
    (saved,), old = SavedFile.open(path).cases, read_document(path)
    case = saved.arguments()
    assert (saved.engine, case["network"].format.name) == (old["engine"], "float32")
    assert case["network"].depth == len(old["trial"]["layers"])
    assert len(case["x"]) == len(case["upstream"]) == len(old["trial"]["x"])


def test_a_view_that_leaves_its_buffer_is_refused():
    stored = encode(np.arange(4.0)[::2])
    stored["array"]["strides"] = [1000]
    with pytest.raises(ValueError, match="strides"):
        decode(stored)
