"""Array types and exact comparisons."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
AnyArray = NDArray[Any]  # for compiled loops, which take several element types


def as_floats(values: ArrayLike) -> Floats:
    """View `values` as float64. Widening a signalling NaN is no cause for a warning."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if hasattr(values, "detach"):  # a torch tensor, which NumPy cannot read in bfloat16 or fp8
        values = values.detach().cpu().double().numpy()
    with np.errstate(invalid="ignore"):
        return np.asarray(values, dtype=np.float64)


def same_bits(a: ArrayLike, b: ArrayLike) -> Mask:
    """Elementwise identity: +0 differs from -0, and every NaN is the same NaN."""
    a, b = as_floats(a), as_floats(b)
    is_same_number = (a == b) & (np.signbit(a) == np.signbit(b))
    return np.asarray(is_same_number | (np.isnan(a) & np.isnan(b)))


def frozen_copy(values: ArrayLike) -> Floats:
    """A float64 copy that nobody can change."""
    copy = np.array(as_floats(values), order="C")
    copy.flags.writeable = False
    return copy


def spread(size: int, count: int) -> Integers:
    """Up to `count` indices below `size`, evenly apart. The last index is always among them."""
    return np.unique(np.linspace(size - 1, 0, min(max(count, 1), size)).astype(np.int64))


def is_among(values: NDArray[Any], ascending: NDArray[Any]) -> Mask:
    """As `np.isin`, without sorting anything again."""
    if not len(ascending):
        return np.zeros(values.shape, np.bool_)
    places = np.minimum(np.searchsorted(ascending, values), len(ascending) - 1)
    return np.asarray(ascending[places] == values)
