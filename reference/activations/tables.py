"""The disk cache of activation tables, shared by parallel workers.

A file is the SHA-256 of its key and content, then the content. One that does not verify is
rebuilt. The key covers the code that computes the table, so an upgrade never reads a stale one.
An overnight run draws thousands of tables, so past `MOST_BYTES` those used longest ago are deleted.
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
_CHECKSUM_BYTES = 32


def source_files() -> list[Path]:
    """Every file whose code decides a table: this package, and what it imports."""
    package = Path(__file__).parent
    reference = package.parent
    return [
        *sorted(package.rglob("*.py")),
        *sorted((reference / "arithmetic").rglob("*.py")),
        reference / "arrays.py",
        reference / "errors.py",
        reference / "files.py",
    ]


@cache
def _code_digest() -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in source_files())).digest()


def _key(formula: str, fmt: Format) -> str:
    digest = hashlib.sha256(_code_digest() + formula.encode()).hexdigest()
    return f"{fmt.name}-{digest[:32]}"


def _path(key: str) -> Path:
    return cache_folder() / f"{key}.table"


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def is_stored(formula: str, fmt: Format) -> bool:
    return os.access(_path(_key(formula, fmt)), os.R_OK)


def read(formula: str, fmt: Format) -> Floats | None:
    """The stored table, if it is there and whole."""
    key = _key(formula, fmt)
    try:
        stored = _path(key).read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != _checksum(key, content):
        return None
    with suppress(OSError):
        os.utime(_path(key))  # marks it as recently used
    return np.frombuffer(content, "<f8").reshape(4, -1)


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
            with suppress(OSError):
                write_atomically(_path(key), _checksum(key, content) + content)
                _drop_the_least_used()
    return table
