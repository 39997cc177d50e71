"""An array as it lies in memory, since a kernel may be wrong in one layout alone."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Memory(NamedTuple):
    """`strides` and `start`, the place of the first element, count elements of `buffer`."""

    buffer: NDArray[Any]
    start: int
    strides: list[int]


def _strides_of(array: NDArray[Any]) -> list[int]:
    return [stride // array.itemsize for stride in array.strides]


def has_a_layout_of_its_own(array: NDArray[Any]) -> bool:
    """Whether it is transposed, strided or broadcast, in whole elements."""
    if array.flags.c_contiguous or array.dtype.hasobject:
        return False
    return all(stride % array.itemsize == 0 for stride in array.strides)


def extent(shape: tuple[int, ...] | list[int], strides: list[int]) -> tuple[int, int]:
    """How many elements of memory an array reaches before its first one, and after it."""
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return -sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)


def span(array: NDArray[Any]) -> int:
    """The elements of memory from its lowest address to its highest."""
    if not has_a_layout_of_its_own(array):
        return array.size
    return sum(extent(array.shape, _strides_of(array))) + 1


def view_of(memory: Memory, shape: tuple[int, ...] | list[int]) -> NDArray[Any]:
    """NumPy refuses a view that would leave the buffer."""
    size = memory.buffer.itemsize
    strides = [stride * size for stride in memory.strides]
    raw = memory.buffer.view(np.uint8)
    return np.ndarray(shape, memory.buffer.dtype, raw, memory.start * size, strides)


def memory_of(array: NDArray[Any]) -> Memory:
    """A copy of an array that has a layout of its own, with zeros in its gaps."""
    strides = _strides_of(array)
    memory = Memory(np.zeros(span(array), array.dtype), extent(array.shape, strides)[0], strides)
    view_of(memory, array.shape)[...] = array
    return memory


def snapshot(value: Any) -> Any:
    """A copy that keeps each array's layout, and that a kernel working in place cannot change."""
    if type(value) is np.ndarray:
        if has_a_layout_of_its_own(value):
            return view_of(memory_of(value), value.shape)
        return value.copy()
    if type(value) in (list, tuple):
        return type(value)(map(snapshot, value))
    if type(value) is dict:
        return {key: snapshot(member) for key, member in value.items()}
    return value
