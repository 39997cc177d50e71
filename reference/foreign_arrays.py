"""Users' arrays, from NumPy, ml_dtypes, torch or jax, read without changing a value.

Reading imports no framework: whoever holds a tensor has imported torch already.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arrays import AnyArray, Floats, as_floats
from fpcheck.reference.errors import BadInput


class FormatArray(NamedTuple):
    """An array and the format of its values. `stored` may share the user's memory."""

    stored: AnyArray
    format: Format

    def floats(self) -> Floats:
        """The same values in float64. They are not to be changed in place."""
        return as_floats(self.stored)


def read_array(array: object, name: str, format: Any = None) -> FormatArray:
    """A float array of any framework, with the format of its dtype. `name` is for refusals.

    `format` names another format, and the array is refused unless that holds all its values.
    """
    stored = as_numpy(array, name)
    stored_format = _format_of(stored.dtype.name, name)
    if format is None:
        return FormatArray(stored, stored_format)
    named_format = get_format(format)
    if named_format != stored_format:
        named_format.require(stored, name)
    return FormatArray(stored, named_format)


def as_numpy(array: object, name: str) -> AnyArray:
    """The array in this process's memory, in the NumPy or ml_dtypes type of the same name."""
    torch = sys.modules.get("torch")
    try:
        if torch is not None and isinstance(array, torch.Tensor):
            return _tensor_as_numpy(torch, array, name)
        return np.asarray(array)
    except BadInput:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        # Such as a ragged list, a tensor on the meta device, or a value that jax.jit is tracing.
        cause = str(error).partition("\n")[0]
        raise BadInput(f"{name} cannot be read as an array: {cause}") from None


def _tensor_as_numpy(torch: Any, tensor: Any, name: str) -> AnyArray:
    dense = tensor.detach().cpu().to_dense().resolve_neg()
    dtype = _format_of(str(dense.dtype).removeprefix("torch."), name).dtype
    # torch hands over no bfloat16 or fp8, so the bits travel as integers of the same width.
    integers = getattr(torch, f"int{8 * dense.element_size()}")
    stored: AnyArray = dense.view(integers).numpy().view(dtype)
    return stored


def as_framework(stored: AnyArray, framework: str) -> Any:
    """The way back from `as_numpy`, to "numpy", "torch" or "jax". A tensor keeps the strides."""
    name = stored.dtype.name
    if framework == "torch":
        import torch

        if not hasattr(torch, name):
            raise BadInput(f"torch has no dtype {name}")
        return torch.from_numpy(stored.view(f"int{8 * stored.itemsize}")).view(getattr(torch, name))
    if framework == "jax":
        import jax

        if jax.dtypes.canonicalize_dtype(stored.dtype) != stored.dtype:
            raise BadInput(f"jax would round {name} values; set its option jax_enable_x64")
        return jax.numpy.asarray(stored)
    return stored


def _format_of(dtype_name: str, name: str) -> Format:
    try:
        return get_format(dtype_name)
    except BadInput:
        raise BadInput(
            f"{name} has the dtype {dtype_name}, which is no floating-point format that fpcheck "
            "knows; pass an array of floats"
        ) from None
