"""Where an array lies in memory, and copies of NumPy and torch arrays that lie just so."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64  # bytes: the widest vector, and a cache line


class Layout(NamedTuple):
    """Strides count elements. So does the offset, from an address aligned to `ALIGNMENT`."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_vector(self) -> bool:
        return len(self.shape) == 1

    @property
    def first_index(self) -> int:
        """The index of the first element in its buffer. A negative stride needs room before it."""
        return self.offset - sum(span for span in self._spans() if span < 0)

    @property
    def buffer_length(self) -> int:
        return self.offset + sum(abs(span) for span in self._spans()) + 1

    def describe(self) -> str:
        """As "length 24, offset 3" or "shape 5×16, strides 1×5"."""
        shape = "×".join(map(str, self.shape))
        strides = "×".join(map(str, self.strides))
        parts = [f"length {shape}" if self.is_vector else f"shape {shape}"]
        if self.strides != contiguous(*self.shape).strides:
            parts.append(f"stride {strides}" if self.is_vector else f"strides {strides}")
        if self.offset:
            parts.append(f"offset {self.offset}")
        return ", ".join(parts)

    def _spans(self) -> list[int]:
        """For each axis, the signed distance from its first element to its last."""
        axes = zip(self.shape, self.strides, strict=True)
        return [(length - 1) * stride for length, stride in axes]


def contiguous(*shape: int, offset: int = 0) -> Layout:
    """The row-major layout of a shape, with no gaps."""
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Layout(shape=shape, strides=strides, offset=offset)


def numpy_copy(values: NDArray[Any], layout: Layout) -> NDArray[Any]:
    itemsize = values.itemsize
    buffer = np.zeros(layout.buffer_length * itemsize + ALIGNMENT, np.uint8)
    aligned_start = -buffer.ctypes.data % ALIGNMENT
    view: NDArray[Any] = np.ndarray(
        layout.shape,
        values.dtype,
        buffer=buffer,
        offset=aligned_start + layout.first_index * itemsize,
        strides=[stride * itemsize for stride in layout.strides],
    )
    view[...] = values
    return view


def torch_copy(values: Any, layout: Layout) -> Any:
    buffer = values.new_zeros(layout.buffer_length)  # torch aligns it
    view = buffer.as_strided(layout.shape, layout.strides, layout.first_index)
    # torch refuses to write to one place twice, so an expanded axis is written once.
    distinct = tuple(slice(None) if stride else slice(1) for stride in layout.strides)
    view[distinct].copy_(values[distinct])
    return view
