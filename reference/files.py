"""Atomic writes, and the cache folder that parallel workers share."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs

from fpcheck.reference.errors import BadInput

_DISK_FAILURES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


def is_disk_failure(error: BaseException | None) -> bool:
    """Whether a write was refused for the state of the machine, and not for what was asked."""
    return isinstance(error, OSError) and error.errno in _DISK_FAILURES


def write_atomically(path: Path, content: bytes) -> None:
    """Leave either the old file or all of the new one at `path`."""
    if path.exists() and not path.is_file():  # a device or pipe must not be replaced
        path.write_bytes(content)
        return
    target = path.resolve()
    draft = target.with_name(f".fpcheck-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def cache_folder() -> Path:
    """`$FPCHECK_CACHE`, or the user's cache folder. It is safe to delete."""
    try:
        return Path(os.environ.get("FPCHECK_CACHE") or platformdirs.user_cache_dir("fpcheck"))
    except RuntimeError:  # a user with no home, as in a container: nothing can be written there
        return Path(os.devnull)


@contextmanager
def cache_lock(name: str) -> Iterator[None]:
    """Hold the lock of that name across processes, unless the cache folder is not writable."""
    from filelock import FileLock

    with ExitStack() as held:
        with suppress(OSError):
            cache_folder().mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(cache_folder() / f"{name}.lock"))
        yield


def require_writable(output: Path, *inputs: Path) -> None:
    """Refuse before the work what could not be saved after it."""
    if output.is_dir():
        raise BadInput(f"{output}: is a folder; name a file")
    if not output.parent.is_dir():
        raise BadInput(f"{output}: the folder {output.parent} does not exist")
    if output.exists() and any(output.samefile(source) for source in inputs):
        raise BadInput(f"{output}: the output would overwrite the input")
