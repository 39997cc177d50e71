"""Saving how far a long sweep has come, so that the same command goes on after a kill."""

import hashlib
import json
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from fpcheck import __version__
from fpcheck.reference.files import cache_folder, write_atomically

State = TypeVar("State")

ASSUMED_ON_RESUMING = (
    "the kernel has not changed since the interrupted run: its source has not, nor have its "
    "results on the survey and on samples of the finished part"
)
_SECONDS_BETWEEN_SAVES = 0.5
_DIGEST_BYTES = 32


def digest_of(*arrays: np.ndarray[Any, Any]) -> str:
    """A checksum of some results, by which a later run can tell that they are the same."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


class Checkpoint(Generic[State]):
    """The saved state of one sweep, in the cache folder. Its arrays must be of integers.

    `request` is all that was asked for, with the kernel's name. `kernel` must change whenever the
    kernel is seen to: give `HeldKernel.fingerprint` and the `digest_of` its results on the survey.
    """

    def __init__(self, state_type: type[State], *, request: Mapping[str, Any], kernel: str) -> None:
        key = json.dumps([__version__, request], sort_keys=True).encode()
        self._path = cache_folder() / "sweeps" / hashlib.sha256(key).hexdigest()[:32]
        self._state_type, self._kernel = state_type, kernel
        self._last_saved = -np.inf
        self._can_save = True

    def resume(self, is_reproduced: Callable[[State], bool]) -> State | None:
        """The saved state, if the kernel is the same. `is_reproduced` runs samples of it again."""
        try:
            content = self._path.read_bytes()
        except OSError:
            return None
        try:
            kernel, state = self._decoded(content)
        except (msgspec.MsgspecError, ValueError):
            self._start_afresh("its saved state is damaged")
            return None
        if kernel != self._kernel or not is_reproduced(state):
            self._start_afresh("the kernel has changed")
            return None
        return state

    def _decoded(self, content: bytes) -> tuple[str, State]:
        digest, body = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        if digest != hashlib.sha256(body).digest():
            raise ValueError("the checksum is wrong")
        kernel, encoded = msgspec.msgpack.decode(body, type=tuple[str, msgspec.Raw])
        return kernel, msgspec.msgpack.decode(encoded, type=self._state_type, dec_hook=_as_array)

    def _start_afresh(self, reason: str) -> None:
        tell(f"an interrupted sweep cannot be resumed, as {reason}; starting afresh")
        self.remove()

    @property
    def is_due(self) -> bool:
        """Whether the last save was so long ago that another is worth its time."""
        return time.monotonic() - self._last_saved >= _SECONDS_BETWEEN_SAVES

    def save(self, state: State) -> None:
        """The sweep goes on even if its state cannot be written."""
        body = msgspec.msgpack.encode((self._kernel, state), enc_hook=_as_bytes)
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path, hashlib.sha256(body).digest() + body)
        except OSError as error:
            if self._can_save:
                tell(f"this sweep could not be resumed after a kill: {error}")
            self._can_save = False
        self._last_saved = time.monotonic()

    def remove(self) -> None:
        """For a sweep that is complete, or is to start afresh."""
        with suppress(OSError):
            self._path.unlink()


def tell_of_resuming(done: int, total: int) -> str:
    """Say so at once. This returns what the verdicts of the sweep then assume."""
    share = f"{100 * done // total}%"
    tell(f"resumed an interrupted sweep at {share}; --restart starts afresh")
    return f"The sweep resumed at {share}. It assumes that {ASSUMED_ON_RESUMING}."


def tell(message: str) -> None:
    print(f"fpcheck: {message}", file=sys.stderr, flush=True)


def _as_bytes(array: np.ndarray[Any, Any]) -> tuple[tuple[int, ...], bytes]:
    return array.shape, array.astype("<i8", casting="safe").tobytes()


def _as_array(_: Any, stored: Any) -> np.ndarray[Any, Any]:
    shape, content = stored
    return np.frombuffer(content, "<i8").reshape(shape)
