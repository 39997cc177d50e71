"""A bare function as its worker calls it, and the reading of NAME_OR_FILE."""

import json

import numpy as np
import pytest

from fpcheck.reference import BadInput, get_format
from fpcheck.targets.declarations import read_name_or_file
from fpcheck.targets.isolation import UserCodeFailed, start_worker
from fpcheck.targets.matmuls import MatmulKernel, dtype_for
from fpcheck.targets.memory_layouts import Layout

A, B = np.array([[1.0, 2.0, 0.5], [3.0, -1.0, 0.0]]), np.array([[1.0], [2.0], [4.0]])


@pytest.mark.parametrize(
    ("fmt", "dtype"),
    [
        ("bf16", "bfloat16"),
        ("e4m3fn", "float8_e4m3fn"),
        ("float4_e2m1fn", "float4_e2m1fn"),
        ("tf32", "float32"),
        ("e6m9", "float64"),
    ],
)
def test_operands_arrive_in_their_dtype_and_results_leave_unrounded(fmt, dtype):
    def third(a, b):
        assert a.dtype.name == b.dtype.name == dtype
        return a.astype(np.float64) @ b.astype(np.float64) / 3

    reply, (product,) = MatmulKernel(third, dtype_for(get_format(fmt))).run(A, B)
    assert (reply["dtype"], product.tolist()) == ("float64", [[7 / 3], [1 / 3]])


def test_layouts_are_as_asked_after_the_trip_as_json():
    def strides(a, b):
        assert (a.strides, b.strides) == ((2, 4), (10, 2))
        return a @ b

    gaps = json.loads(json.dumps(Layout(shape=(3, 1), strides=(5, 1))))
    _, (product,) = MatmulKernel(strides, "float16").run(A, B, "transposed", gaps)
    assert product.tolist() == [[7], [1]]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, b: None, "returned None, not an array"),
        (lambda a, b: (a @ b, a), "returned a tuple, not an array"),
        (lambda a, b: (a @ b).astype(np.int32), "returned an array of int32, not of floats"),
        (lambda a, b: (a @ b).T, "returned shape (1, 2) in place of (2, 1)"),
        (lambda a, b: a @ np.negative(b, out=b), "changed the operand b that it was given"),
    ],
)
def test_an_unusable_answer_gets_one_line(function, message):
    with pytest.raises(UserCodeFailed) as failure:
        MatmulKernel(function, "float32").run(A, B)
    assert str(failure.value) == message


def test_numpy_code_has_no_device():
    with pytest.raises(UserCodeFailed, match="NumPy, which has no devices") as failure:
        start_worker("fpcheck.targets.matmuls:MatmulKernel", np.matmul, "float32", "cpu", seconds=1)
    assert failure.value.kind == "unavailable"


def test_a_declaration_is_a_name_a_plain_file_or_a_probe_s_file(tmp_path):
    fields = {"float32": {"operands": "tf32"}}
    (tmp_path / "plain.json").write_text(json.dumps(fields))
    (tmp_path / "probed.json").write_text(json.dumps({"version": 1, "declaration": fields}))
    assert read_name_or_file("H100") == "H100"
    assert read_name_or_file(tmp_path / "plain.json") == fields
    assert read_name_or_file(str(tmp_path / "probed.json")) == fields


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "is no file, and none of v100"),
        ("[1]", "holds no declaration"),
        ('{"version": 1, "results": []}', "has no declaration"),
        ('{"version": 2}', "has version 2"),
    ],
)
def test_any_other_file_is_refused(tmp_path, content, words):
    if content is not None:
        (tmp_path / "h1000").write_text(content)
    with pytest.raises(BadInput, match=words):
        read_name_or_file(str(tmp_path / "h1000"))
