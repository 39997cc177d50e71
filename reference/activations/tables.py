"""The disk cache of activation tables, shared by parallel workers.

A file is the SHA-256 of its key and content, then the content. One that does not verify is
rebuilt. The key covers the code that computes the table, so an upgrade never reads a stale one.
Past `MOST_BYTES` the tables that were used longest ago go, since a night draws thousands.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.files import cache_folder, cache_lock, write_atomically

MOST_BYTES = 256 * 2**20
_OUR_FILES = "*-" + "[0-9a-f]" * 32 + ".table"


@cache
def _code_digest() -> bytes:
    here = Path(__file__).parent
    sources = [*sorted(here.glob("*.py")), here.parent / "arithmetic" / "formats.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def _key(formula: str, fmt: Format) -> str:
    digest = hashlib.sha256(_code_digest() + formula.encode()).hexdigest()
    return f"{fmt.name}-{digest[:32]}"


def _path(key: str) -> Path:
    return cache_folder() / f"{key}.table"


def is_stored(formula: str, fmt: Format) -> bool:
    return os.access(_path(_key(formula, fmt)), os.R_OK)


def read(formula: str, fmt: Format) -> Floats | None:
    """The stored table, if it is there and whole."""
    key = _key(formula, fmt)
    try:
        stored = _path(key).read_bytes()
    except OSError:
        return None
    if stored[:32] != hashlib.sha256(key.encode() + stored[32:]).digest():
        return None
    with suppress(OSError):
        os.utime(_path(key))
    return np.frombuffer(stored, "<f8", offset=32).reshape(4, -1)


def _drop_the_least_used() -> None:
    files = []
    for path in cache_folder().glob(_OUR_FILES):
        with suppress(OSError):  # another worker may have dropped it
            status = path.stat()
            files.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)


def read_or_compute(formula: str, fmt: Format, compute: Callable[[], Floats]) -> Floats:
    """The table. One worker computes it while the others wait."""
    key = _key(formula, fmt)
    with cache_lock(f"tables-{key[-2:]}"):  # lock files stay, so there are only 256
        table = read(formula, fmt)
        if table is None:
            table = compute()
            content = table.astype("<f8").tobytes()
            checksum = hashlib.sha256(key.encode() + content).digest()
            with suppress(OSError):
                write_atomically(_path(key), checksum + content)
                _drop_the_least_used()
    return table
