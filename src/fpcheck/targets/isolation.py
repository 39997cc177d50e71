"""An object in a child process, so that code which hangs or crashes cannot take us with it.

A message is a line of JSON and then raw float64 arrays. The child prints into a scratch file.
"""

import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from fpcheck.targets.loading import describe, import_object

Arrays = Sequence[NDArray[np.float64]]
Message = tuple[dict[str, Any], Arrays]
Mishap = Literal["raised", "crashed", "hung", "misshapen", "meddled"]


class Misbehaved(Exception):
    """The hosted code gave no usable answer. The message completes "It ..."."""

    def __init__(self, kind: Mishap, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Host(Protocol):
    def call(self, method: str, *arrays: NDArray[np.float64], **options: Any) -> Message:
        """The (JSON, arrays) that a method of the hosted object returns. Raises `Misbehaved`."""

    def close(self) -> None: ...


class Inline:
    """A host in this process, for an object that has no name to import it by."""

    def __init__(self, hosted: object) -> None:
        self.hosted = hosted

    def call(self, method: str, *arrays: NDArray[np.float64], **options: Any) -> Message:
        try:
            with np.errstate(all="ignore"):
                answer: Message = getattr(self.hosted, method)(*arrays, **options)
        except Misbehaved:
            raise
        except (Exception, SystemExit) as error:
            raise Misbehaved("raised", f"raised {describe(error)}") from None
        return answer

    def close(self) -> None:
        """There is nothing to stop."""


def _send(pipe: IO[bytes], header: dict[str, Any], arrays: Arrays = ()) -> None:
    pipe.write(json.dumps([header, [it.shape for it in arrays]]).encode() + b"\n")
    for array in arrays:
        pipe.write(np.asarray(array, np.float64).tobytes())
    pipe.flush()


def _listen(pipe: IO[bytes], inbox: "queue.SimpleQueue[Message | None]") -> None:
    with suppress(ValueError, OSError), pipe:  # a message that was cut short is the end, too
        for line in pipe:
            header, shapes = json.loads(line)
            blocks = [(pipe.read(8 * int(np.prod(shape))), shape) for shape in shapes]
            inbox.put((header, [np.frombuffer(it).reshape(shape).copy() for it, shape in blocks]))
    inbox.put(None)


class Isolated:
    """A host in a child process, which holds `factory(*arguments)`.

    Each call has `seconds` to answer, and loading has twice that. After a crash or a hang, the next
    call starts a fresh child.
    """

    def __init__(self, factory: str, arguments: Sequence[Any], seconds: float) -> None:
        self._command = [sys.executable, "-P", "-m", __name__, factory, json.dumps(arguments)]
        self.seconds = seconds
        self._start()

    def _start(self) -> None:
        self._printed = tempfile.TemporaryFile()  # noqa: SIM115
        pipe = subprocess.PIPE
        child = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, stderr=self._printed)
        self._child: subprocess.Popen[bytes] | None = child
        self._inbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._loaded = False
        threading.Thread(target=_listen, args=(child.stdout, self._inbox), daemon=True).start()

    def call(self, method: str, *arrays: NDArray[np.float64], **options: Any) -> Message:
        try:
            return self._call(method, arrays, options)
        except Misbehaved:
            raise
        except BaseException:  # an interrupt; a late answer would be taken for the next call's
            self.close()
            raise

    def _call(self, method: str, arrays: Arrays, options: dict[str, Any]) -> Message:
        if self._child is None:
            self._start()
        if not self._loaded:
            try:
                self._receive(max(2 * self.seconds, 20))
            except Misbehaved:
                self.close()
                raise
            self._loaded = True
        assert self._child and self._child.stdin  # noqa: PT018
        with suppress(OSError):  # the child has died, which `_receive` reports
            _send(self._child.stdin, {"method": method, "options": options}, arrays)
        return self._receive(self.seconds)

    def _receive(self, seconds: float) -> Message:
        try:
            message = self._inbox.get(timeout=min(seconds, threading.TIMEOUT_MAX))
        except queue.Empty:
            self.close()
            raise Misbehaved("hung", f"gave no answer in {seconds:g} s") from None
        if message is None:
            raise Misbehaved("crashed", self._obituary())
        if "mishap" in message[0]:
            raise Misbehaved(*message[0]["mishap"])
        return message

    def _obituary(self) -> str:
        status = 0
        with suppress(subprocess.TimeoutExpired):
            status = self._child.wait(5) if self._child else 0
        self._printed.seek(max(self._printed.seek(0, os.SEEK_END) - 200, 0))
        last = self._printed.read().decode(errors="replace").strip().splitlines()[-1:]
        self.close()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"crashed its process ({'; '.join([cause or '', *last])})"

    def close(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()
            with suppress(OSError):
                self._child.stdin.close()  # type: ignore[union-attr]
            self._printed.close()
        self._child = None


def _serve(factory: str, arguments: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, and is no crash
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    inbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()

    def listen() -> None:
        _listen(requests, inbox)
        os._exit(0)  # the parent is gone, even if the hosted code is stuck

    threading.Thread(target=listen, daemon=True).start()
    try:
        host = Inline(import_object(factory)(*json.loads(arguments)))
    except (Exception, SystemExit) as error:
        return _send(answers, {"mishap": ["raised", f"raised {describe(error)}"]})
    _send(answers, {})
    while request := inbox.get():
        try:
            _send(answers, *host.call(request[0]["method"], *request[1], **request[0]["options"]))
        except Misbehaved as mishap:
            _send(answers, {"mishap": [mishap.kind, str(mishap)]})


if __name__ == "__main__":
    # The hosted code imports this module by name, and must raise that copy's `Misbehaved`.
    import_object("fpcheck.targets.isolation:_serve")(*sys.argv[1:])
