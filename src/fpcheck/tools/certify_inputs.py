"""The inputs and labels of `fpcheck certify`, from .npy files or arrays."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fpcheck.reference import BadInput, NotCovered
from fpcheck.reference.arrays import Floats, Integers, as_floats
from fpcheck.tables.table import naming
from fpcheck.targets.models.layer_order import listed
from fpcheck.targets.models.stored import StoredModel
from fpcheck.targets.names import AnyPath

MAX_INPUT_NUMBERS = 2**28


def _load(path: Path, subject: str) -> NDArray[Any]:
    with path.open("rb") as file:
        if file.read(6) != b"\x93NUMPY":
            raise BadInput(f"not an .npy file; save the {subject} with numpy.save")
    try:
        stored: NDArray[Any] = np.load(path, mmap_mode="r", allow_pickle=False)
    except Exception as error:  # NumPy's parser of the header raises many kinds
        raise BadInput(f"not a whole .npy file of numbers ({str(error)[:80]})") from None
    if stored.dtype.kind not in "fiub" or stored.dtype.itemsize > 8:
        wanted = "integers" if subject == "labels" else "float32 or float64"
        raise BadInput(f"it holds {stored.dtype}; save the {subject} as {wanted}")
    if stored.size > MAX_INPUT_NUMBERS:
        raise NotCovered(f"it has {stored.size:,} numbers; the limit is {MAX_INPUT_NUMBERS:,}")
    return stored


@contextmanager
def _opened(source: AnyPath | ArrayLike, subject: str) -> Iterator[NDArray[Any]]:
    """The array, with the file's name or else `subject` in front of any refusal."""
    if isinstance(source, str | os.PathLike):
        with naming(Path(source)):
            yield _load(Path(source), subject)
        return
    with naming(Path(subject)):
        try:
            array = np.asarray(source)
            if array.dtype.kind not in "fiubc":
                array = as_floats(array)  # bfloat16, or Python's own kinds of number
        except (TypeError, ValueError) as error:
            raise BadInput(f"not an array of numbers ({str(error)[:80]})") from None
        if array.dtype.kind == "c":
            raise BadInput(f"it holds {array.dtype}, and not real numbers")
        yield array


def _without_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def _require_shape(shape: tuple[int, ...], model: StoredModel) -> None:
    width = model.network.inputs
    if shape != (width,) and math.prod(shape[1:]) != width:
        hint = ""
        if len(model.layer_names) > 1:
            hint = f", with its layers in the order {listed(model.layer_names)} (see --layers)"
        raise BadInput(f"its shape is {shape}, but the model takes (n, {width}){hint}")
    given, declared = _without_ones(shape[1:]), _without_ones(model.input_shape or ())
    if len(given) > 1 and len(declared) > 1 and given != declared:  # channels first, or last
        raise BadInput(
            f"each input has the shape {shape[1:]}, but the model takes {model.input_shape}"
        )


def input_width(source: AnyPath | ArrayLike) -> int:
    """How many numbers one input seems to have. A file's numbers are not read for this."""
    with _opened(source, "inputs") as array:
        return math.prod(array.shape[1:]) if array.ndim > 1 else array.size


def read_inputs(source: AnyPath | ArrayLike, model: StoredModel) -> tuple[Floats, list[str]]:
    """Inputs along the first axis, or just one, as rows; and what was assumed of them."""
    with _opened(source, "inputs") as array:
        if not array.size:
            raise BadInput("it holds no input")
        _require_shape(array.shape, model)
        is_whole = array.dtype.kind in "iu"
        if is_whole and max(int(array.max()), -int(array.min())) > 2**53:
            raise BadInput("it holds integers beyond 2^53; save the inputs as floats")
        assumptions = []
        if array.dtype == np.uint8:
            assumptions.append("The uint8 inputs are what the model takes, with no scaling.")
        if len(_without_ones(array.shape[1:])) > 1 and array.shape[1:] != model.input_shape:
            assumptions.append(
                f"The model flattens an input of shape {array.shape[1:]} with its last axis "
                "changing fastest."
            )
        return as_floats(array).reshape(-1, model.network.inputs), assumptions


def read_labels(source: AnyPath | ArrayLike, inputs: int, classes: int) -> Integers:
    """One class for each input, from class numbers or from one-hot rows."""
    with _opened(source, "labels") as array:
        if array.shape == (inputs, classes):
            is_one_hot = ((array == 1).sum(axis=1) == 1) & ((array != 0).sum(axis=1) == 1)
            if not is_one_hot.all():
                raise BadInput(f"row {is_one_hot.argmin()} is not one-hot; give class numbers")
            return np.array(array.argmax(axis=1), dtype=np.int64)
        if array.size != inputs or array.shape[1:] not in ((), (1,)):
            raise BadInput(f"its shape is {array.shape}, but there are {inputs:,} inputs to label")
        labels = as_floats(array).ravel()
        is_class = np.isin(labels, np.arange(classes))
        if not is_class.all():
            place = int(is_class.argmin())
            raise BadInput(
                f"label {place} is {labels[place]:g}, but the classes are 0 to {classes - 1}"
            )
        return labels.astype(np.int64)
