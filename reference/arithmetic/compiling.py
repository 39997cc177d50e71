"""Compiling a loop with numba, through a disk cache that processes share."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from fpcheck.reference.arithmetic import grids, rounding, vector_memory, vectors
from fpcheck.reference.files import cache_folder, cache_lock

_Function = TypeVar("_Function", bound=Callable[..., Any])

# numba's cache notices a change only in the file of the compiled function itself. A file from which
# a loop takes any other code or constant must be listed here.
INLINED_FILES = tuple(
    Path(str(module.__file__)) for module in (rounding, vectors, vector_memory, grids)
)


def _checksum_of_inlined_files() -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in INLINED_FILES))


def _dispatcher(function: Callable[..., Any]) -> Any:
    """The function under numba, cached where numba chooses, or in our folder, or not at all.

    numba picks the folder during this call, and raises `RuntimeError` if it can write to none.
    """
    usual_folder = numba.config.CACHE_DIR
    with suppress(RuntimeError):
        return numba.njit(cache=True, nogil=True)(function)
    try:
        numba.config.CACHE_DIR = str(cache_folder().absolute() / "numba")
        return numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:
        return numba.njit(nogil=True)(function)
    finally:
        numba.config.CACHE_DIR = usual_folder


def _compile_afresh(dispatcher: Any, types: tuple[Any, ...]) -> None:
    """Empty the function's cache and compile. If the cache cannot be written, go without it."""
    try:
        dispatcher._cache.flush()
        dispatcher.compile(types)
    except OSError:
        dispatcher._cache.disable()
        dispatcher.compile(types)


def compiled(function: _Function) -> _Function:
    """Compile on first use, with numba's disk cache.

    Two processes that add different signatures to that cache at once can leave its index pointing
    at the other's code, so the first call for each signature holds a lock. The name under which the
    code is cached holds the checksum of `INLINED_FILES`.
    """
    function.__qualname__ += f"_{_checksum_of_inlined_files():08x}"
    dispatcher = _dispatcher(function)
    compiled_signatures = set()

    def call(*arguments: Any) -> Any:
        signature = tuple([getattr(argument, "dtype", type(argument)) for argument in arguments])
        if signature not in compiled_signatures:
            types = tuple(numba.typeof(argument) for argument in arguments)
            with cache_lock("kernels"):
                try:
                    dispatcher.compile(types)
                except Exception:  # a damaged cache or a full disk
                    _compile_afresh(dispatcher, types)
            compiled_signatures.add(signature)
        return dispatcher(*arguments)

    return cast(_Function, call)
