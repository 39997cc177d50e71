"""Compiling a loop with numba, through a disk cache that processes share."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from fpcheck.reference.arithmetic import rounding
from fpcheck.reference.files import cache_folder, cache_lock

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _dispatcher(function: Callable[..., Any]) -> Any:
    """Cached where numba chooses, or else in our cache folder, or else not at all.

    numba picks the folder here and now, and raises `RuntimeError` if it can write to none.
    """
    usual = numba.config.CACHE_DIR
    with suppress(RuntimeError):
        return numba.njit(cache=True, nogil=True)(function)
    try:
        numba.config.CACHE_DIR = str(cache_folder().absolute() / "numba")
        return numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:
        return numba.njit(nogil=True)(function)
    finally:
        numba.config.CACHE_DIR = usual


def _compile_afresh(dispatcher: Any, types: tuple[Any, ...]) -> None:
    try:
        dispatcher._cache.flush()
        dispatcher.compile(types)
    except OSError:
        dispatcher._cache.disable()
        dispatcher.compile(types)


def compiled(function: _Function) -> _Function:
    """Compile on first use, with numba's disk cache.

    Two processes that add different signatures to that cache at once can leave its index pointing
    at the other's code, so the first call for each signature holds a lock. The cache
    watches only the function's own file, so the checksum of `rounding` goes into the name.
    """
    function.__qualname__ += f"_{zlib.crc32(Path(rounding.__file__).read_bytes()):08x}"
    dispatcher = _dispatcher(function)
    ready = set()

    def call(*arguments: Any) -> Any:
        signature = tuple(getattr(a, "dtype", type(a)) for a in arguments)
        if signature not in ready:
            types = tuple(numba.typeof(a) for a in arguments)
            with cache_lock("kernels"):
                try:
                    dispatcher.compile(types)
                except Exception:  # a damaged cache or a full disk
                    _compile_afresh(dispatcher, types)
            ready.add(signature)
        return dispatcher(*arguments)

    return cast(_Function, call)
