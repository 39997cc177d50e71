"""Memory that fpcheck and a kernel's worker both see, since a pipe is slower than most kernels."""

import mmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_ROWS = 3  # inputs, values and derivatives


class SharedBlock(NamedTuple):
    """A vector of inputs, and a row for each kind of result. `path` names it to the worker."""

    path: str
    x: NDArray[np.float64]
    results: NDArray[np.float64]


def map_block(path: str, capacity: int) -> SharedBlock:
    """The block in that file. It outlasts the file's removal."""
    with open(path, "r+b") as file:
        size = file.truncate(_ROWS * capacity * 8)
        memory = mmap.mmap(file.fileno(), size)
    rows = np.frombuffer(memory, np.float64).reshape(_ROWS, capacity)
    _keep_freed_memory()
    return SharedBlock(path=path, x=rows[0], results=rows[1:])


def _keep_freed_memory() -> None:
    """Once glibc has seen a large array freed, it keeps smaller ones for reuse.

    Otherwise each call of the kernel takes fresh pages, which cost more than its arithmetic.
    """
    np.empty(30 * 2**20, np.uint8)
