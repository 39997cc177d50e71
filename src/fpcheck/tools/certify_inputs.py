"""The inputs and labels of `fpcheck certify`, from .npy files or arrays."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fpcheck.reference import BadInput, NotCovered
from fpcheck.reference.arrays import Floats, Integers, as_floats
from fpcheck.support.refusals import errors_about
from fpcheck.targets.models.layer_order import layer_list
from fpcheck.targets.models.stored import StoredModel
from fpcheck.targets.names import AnyPath

MAX_INPUT_NUMBERS = 2**28
_NPY_MAGIC = b"\x93NUMPY"
_REAL_KINDS = "fiub"  # NumPy's letters for floats, signed and unsigned integers, and Booleans

Role = Literal["inputs", "labels"]
_BEST_TYPES: dict[Role, str] = {"inputs": "float32 or float64", "labels": "integers"}


def _array_from_file(path: Path, role: Role) -> NDArray[Any]:
    with path.open("rb") as file:
        if file.read(len(_NPY_MAGIC)) != _NPY_MAGIC:
            raise BadInput(f"not an .npy file; save the {role} with numpy.save")
    try:
        array: NDArray[Any] = np.load(path, mmap_mode="r", allow_pickle=False)
    except Exception as error:  # NumPy's parser of the header raises many kinds
        raise BadInput(f"not a whole .npy file of numbers ({str(error)[:80]})") from None
    if array.dtype.kind not in _REAL_KINDS or array.dtype.itemsize > 8:
        raise BadInput(f"it holds {array.dtype}; save the {role} as {_BEST_TYPES[role]}")
    if array.size > MAX_INPUT_NUMBERS:
        raise NotCovered(f"it has {array.size:,} numbers; the limit is {MAX_INPUT_NUMBERS:,}")
    return array


def _array_from_python(source: ArrayLike) -> NDArray[Any]:
    try:
        array = np.asarray(source)
        is_complex = array.dtype.kind == "c"
        if array.dtype.kind not in _REAL_KINDS and not is_complex:
            array = as_floats(array)  # bfloat16, or Python's own kinds of number
    except (TypeError, ValueError) as error:
        raise BadInput(f"not an array of numbers ({str(error)[:80]})") from None
    if is_complex:
        raise BadInput(f"it holds {array.dtype}, and not real numbers")
    return array


@contextmanager
def _opened(source: AnyPath | ArrayLike, role: Role) -> Iterator[NDArray[Any]]:
    """The array. A refusal inside the block names the file, or else the role."""
    if isinstance(source, str | os.PathLike):
        with errors_about(Path(source)):
            yield _array_from_file(Path(source), role)
    else:
        with errors_about(role):
            yield _array_from_python(source)


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def _require_shape(shape: tuple[int, ...], model: StoredModel) -> None:
    width = model.network.inputs
    is_one_input = shape == (width,)
    if not is_one_input and math.prod(shape[1:]) != width:
        hint = ""
        if len(model.layer_names) > 1:
            hint = f", with its layers in the order {layer_list(model.layer_names)} (see --layers)"
        raise BadInput(f"its shape is {shape}, but the model takes (n, {width}){hint}")
    given = _squeezed(shape[1:])
    declared = _squeezed(model.input_shape or ())
    if len(given) > 1 and len(declared) > 1 and given != declared:  # channels first, or last
        raise BadInput(
            f"each input has the shape {shape[1:]}, but the model takes {model.input_shape}"
        )


def _input_assumptions(array: NDArray[Any], model: StoredModel) -> list[str]:
    assumptions = []
    if array.dtype == np.uint8:
        assumptions.append("The uint8 inputs are what the model takes, with no scaling.")
    input_shape = array.shape[1:]
    if len(_squeezed(input_shape)) > 1 and input_shape != model.input_shape:
        assumptions.append(
            f"The model flattens an input of shape {input_shape} with its last axis "
            "changing fastest."
        )
    return assumptions


def input_width(source: AnyPath | ArrayLike) -> int:
    """How many numbers one input seems to have. A file's numbers are not read for this."""
    with _opened(source, "inputs") as array:
        return math.prod(array.shape[1:]) if array.ndim > 1 else array.size


def read_inputs(source: AnyPath | ArrayLike, model: StoredModel) -> tuple[Floats, list[str]]:
    """The inputs as rows, and what was assumed of them.

    The source holds one input, or several along its first axis.
    """
    with _opened(source, "inputs") as array:
        if not array.size:
            raise BadInput("it holds no input")
        _require_shape(array.shape, model)
        holds_integers = array.dtype.kind in "iu"
        if holds_integers and max(int(array.max()), -int(array.min())) > 2**53:
            raise BadInput("it holds integers beyond 2^53; save the inputs as floats")
        rows = as_floats(array).reshape(-1, model.network.inputs)
        return rows, _input_assumptions(array, model)


def _classes_from_one_hot(rows: NDArray[Any]) -> Integers:
    is_one_hot = ((rows == 1).sum(axis=1) == 1) & ((rows != 0).sum(axis=1) == 1)
    if not is_one_hot.all():
        raise BadInput(f"row {is_one_hot.argmin()} is not one-hot; give class numbers")
    return np.array(rows.argmax(axis=1), dtype=np.int64)


def _classes_from_numbers(labels: Floats, classes: int) -> Integers:
    is_class = np.isin(labels, np.arange(classes))
    if not is_class.all():
        index = int(is_class.argmin())
        raise BadInput(
            f"label {index} is {labels[index]:g}, but the classes are 0 to {classes - 1}"
        )
    return labels.astype(np.int64)


def read_labels(source: AnyPath | ArrayLike, inputs: int, classes: int) -> Integers:
    """One class for each input, from class numbers or from one-hot rows."""
    with _opened(source, "labels") as array:
        if array.shape == (inputs, classes):
            return _classes_from_one_hot(array)
        is_a_column = array.shape[1:] in ((), (1,))
        if array.size != inputs or not is_a_column:
            raise BadInput(f"its shape is {array.shape}, but there are {inputs:,} inputs to label")
        return _classes_from_numbers(as_floats(array).ravel(), classes)
