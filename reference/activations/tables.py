"""The disk cache of activation tables, shared by parallel workers.

A file is the SHA-256 of its key and content, then the content. One that does not verify is
rebuilt. The key covers the code that computes the table, so an upgrade never reads a stale one.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from fpcheck.reference.arrays import Floats
from fpcheck.reference.files import cache_folder, cache_lock, write_atomically
from fpcheck.reference.formats import Format


@cache
def _code_digest() -> bytes:
    here = Path(__file__).parent
    sources = [*sorted(here.glob("*.py")), here.parent / "formats.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def _key(formula: str, fmt: Format) -> str:
    digest = hashlib.sha256(_code_digest() + formula.encode()).hexdigest()
    return f"{fmt.name}-{digest[:32]}"


def read(formula: str, fmt: Format) -> Floats | None:
    """The stored table, if it is there and whole."""
    key = _key(formula, fmt)
    try:
        stored = (cache_folder() / f"{key}.table").read_bytes()
    except OSError:
        return None
    if stored[:32] != hashlib.sha256(key.encode() + stored[32:]).digest():
        return None
    return np.frombuffer(stored, "<f8", offset=32).reshape(4, -1)


def read_or_compute(formula: str, fmt: Format, compute: Callable[[], Floats]) -> Floats:
    """The table. One worker computes it while the others wait."""
    key = _key(formula, fmt)
    with cache_lock(key):
        table = read(formula, fmt)
        if table is None:
            table = compute()
            content = table.astype("<f8").tobytes()
            checksum = hashlib.sha256(key.encode() + content).digest()
            with suppress(OSError):
                write_atomically(cache_folder() / f"{key}.table", checksum + content)
    return table
