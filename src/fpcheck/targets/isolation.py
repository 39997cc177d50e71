"""Running users' code in a worker process, so that a hang or a crash cannot take fpcheck with it.

The worker holds one object, and the parent calls its methods. A request or an answer is a line of
JSON followed by raw float64 arrays. What the worker prints goes to a scratch file.

A worker is a fresh interpreter, never a fork of this one, so it may use CUDA whatever this one did.
"""

import json
import math
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fpcheck.support import garbage
from fpcheck.targets.loading import describe, import_object

Arrays = Sequence[NDArray[np.float64]]
Message = tuple[dict[str, Any], Arrays]
# "misshapen" is an answer of the wrong type or shape. "meddled" is a change to an argument.
# "unavailable" is a device or a dtype that the framework lacks.
FailureKind = Literal["raised", "crashed", "hung", "misshapen", "meddled", "unavailable"]
_Inbox = queue.SimpleQueue[Message | None]  # None marks the end of the pipe

_LEAST_SECONDS_TO_LOAD = 20
_SECONDS_TO_EXIT = 5
_LAST_PRINTED_BYTES = 200


class UserCodeFailed(Exception):
    """The user's code gave no usable answer. The message completes the sentence "It ...".

    If it raised, `exception_type` is the name of the exception's class, and `missing_module` is the
    module that an import did not find, if that was the cause.
    """

    def __init__(
        self,
        kind: FailureKind,
        message: str,
        *,
        exception_type: str | None = None,
        is_out_of_memory: bool = False,
        missing_module: str | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.exception_type = exception_type
        self.is_out_of_memory = is_out_of_memory
        self.missing_module = missing_module

    @classmethod
    def from_exception(cls, error: BaseException) -> Self:
        if isinstance(error, cls):
            return error
        # torch's and CuPy's OutOfMemoryError need not derive from MemoryError.
        class_names = [base.__name__ for base in type(error).__mro__]
        return cls(
            "raised",
            f"raised {describe(error)}",
            exception_type=class_names[0],
            is_out_of_memory=any(name.endswith("MemoryError") for name in class_names),
            missing_module=error.name if isinstance(error, ModuleNotFoundError) else None,
        )

    def as_json(self) -> dict[str, Any]:
        """The keywords that make this failure again in the parent."""
        return {
            "kind": self.kind,
            "message": str(self),
            "exception_type": self.exception_type,
            "is_out_of_memory": self.is_out_of_memory,
            "missing_module": self.missing_module,
        }


class Worker(Protocol):
    """Holds an object that runs a user's code, and calls its methods."""

    def call(self, method: str, *arrays: NDArray[np.float64], **options: Any) -> Message:
        """The JSON and the arrays that the method returns. Raises `UserCodeFailed`."""

    def close(self) -> None: ...


class InProcess:
    """A worker in this process, for an object that has no name to import it by."""

    def __init__(self, target: object) -> None:
        self.target = target

    def call(self, method: str, *arrays: NDArray[np.float64], **options: Any) -> Message:
        try:
            with np.errstate(all="ignore"):
                answer: Message = getattr(self.target, method)(*arrays, **options)
        except (Exception, SystemExit) as error:
            raise UserCodeFailed.from_exception(error) from None
        return answer

    def close(self) -> None:
        """There is nothing to stop."""


class WorkerProcess:
    """A worker in a child process, which holds `factory(*arguments)`.

    `factory` is written `module:object`. Each call has `seconds` to answer, and loading has twice
    that. After a crash, a hang or an error that spoils CUDA, the next call starts a fresh process.
    """

    def __init__(self, factory: str, arguments: Sequence[Any], seconds: float) -> None:
        program = f"from {__name__} import serve; serve()"
        self._command = [sys.executable, "-P", "-c", program, factory, json.dumps(arguments)]
        self.seconds = seconds
        self._child: _Child | None = _Child(self._command)  # it loads while the caller goes on

    def call(self, method: str, *arrays: NDArray[np.float64], **options: Any) -> Message:
        try:
            header, results = self._exchange({"method": method, "options": options}, arrays)
        except BaseException:
            # A crash, a hang or an interrupt. A late answer would be taken for the next call's.
            self.close()
            raise
        if header.get("is_spoilt"):
            self.close()
        _raise_if_failed(header)
        return header, results

    def _exchange(self, request: dict[str, Any], arrays: Arrays) -> Message:
        if self._child is None:
            self._child = _Child(self._command)
        self._child.wait_until_loaded(max(2 * self.seconds, _LEAST_SECONDS_TO_LOAD))
        self._child.send(request, arrays)
        return self._child.receive(self.seconds)

    def close(self) -> None:
        if self._child is not None:
            self._child.kill()
        self._child = None


def start_worker(factory: str, code: Any, *arguments: Any, seconds: float) -> Worker:
    """A worker that holds `factory(code, *arguments)`: in a child process if `code` is a name.

    If an object does not load, this raises `UserCodeFailed`. If a name does not, each call does.
    """
    if isinstance(code, str):
        return WorkerProcess(factory, [code, *arguments], seconds)
    try:
        return InProcess(import_object(factory)(code, *arguments))
    except (Exception, SystemExit) as error:
        raise UserCodeFailed.from_exception(error) from None


class _Child:
    """One started process, with its pipes."""

    def __init__(self, command: list[str]) -> None:
        self._printed = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._printed
        )
        assert self._process.stdin is not None
        self._requests = self._process.stdin
        self._answers = _Inbox()
        self._is_loaded = False
        reader = threading.Thread(
            target=_read_messages, args=(self._process.stdout, self._answers), daemon=True
        )
        reader.start()

    def wait_until_loaded(self, seconds: float) -> None:
        """The first message of a worker says whether its object could be made."""
        if not self._is_loaded:
            header, _ = self.receive(seconds)
            _raise_if_failed(header)
            self._is_loaded = True

    def send(self, request: dict[str, Any], arrays: Arrays) -> None:
        with suppress(OSError):  # the process has died, which `receive` reports
            _write_message(self._requests, request, arrays)

    def receive(self, seconds: float) -> Message:
        try:
            answer = self._answers.get(timeout=min(seconds, threading.TIMEOUT_MAX))
        except queue.Empty:
            raise UserCodeFailed("hung", f"gave no answer in {seconds:g} s") from None
        if answer is None:
            details = [self._cause_of_exit(), *self._printed_tail()[-1:]]
            raise UserCodeFailed("crashed", f"crashed its process ({'; '.join(details)})")
        return answer

    def _cause_of_exit(self) -> str:
        status = 0
        with suppress(subprocess.TimeoutExpired):
            status = self._process.wait(_SECONDS_TO_EXIT)
        if status < 0:
            return signal.strsignal(-status) or ""
        return f"exit status {status}"

    def _printed_tail(self) -> list[str]:
        """The last few lines that the process printed."""
        size = self._printed.seek(0, os.SEEK_END)
        self._printed.seek(max(size - _LAST_PRINTED_BYTES, 0))
        return self._printed.read().decode(errors="replace").strip().splitlines()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._requests.close()
        self._printed.close()


def _raise_if_failed(header: dict[str, Any]) -> None:
    if "failure" in header:
        raise UserCodeFailed(**header["failure"])


def _write_message(pipe: IO[bytes], header: dict[str, Any], arrays: Arrays = ()) -> None:
    shapes = [array.shape for array in arrays]
    pipe.write(json.dumps([header, shapes]).encode() + b"\n")
    for array in arrays:
        pipe.write(np.asarray(array, np.float64).tobytes())
    pipe.flush()


def _read_array(pipe: IO[bytes], shape: list[int]) -> NDArray[np.float64]:
    content = pipe.read(8 * math.prod(shape))
    return np.frombuffer(content, np.float64).reshape(shape).copy()


def _read_messages(pipe: IO[bytes], inbox: _Inbox) -> None:
    with suppress(ValueError, OSError), pipe:  # a message that was cut short is the end, too
        for line in pipe:
            header, shapes = json.loads(line)
            inbox.put((header, [_read_array(pipe, shape) for shape in shapes]))
    inbox.put(None)


def _take_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """The pipes from and to the parent. The user's code reads nothing, and prints to stderr."""
    from_parent = os.fdopen(os.dup(0), "rb")
    to_parent = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return from_parent, to_parent


def _read_requests_then_exit(from_parent: IO[bytes], requests: _Inbox) -> None:
    _read_messages(from_parent, requests)
    os._exit(0)  # the parent is gone; this works even if the user's code is stuck


def _has_lost_cuda() -> bool:
    """After an illegal memory access, every CUDA call of the process fails."""
    torch = sys.modules.get("torch")
    try:
        if torch is not None and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except Exception:
        return True
    return False


def serve() -> None:
    """The worker process's main function. `sys.argv` holds the factory and its arguments."""
    factory, arguments = sys.argv[1:]
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, and is no crash
    # Several workers may share a GPU, and jax would take most of its memory for the first.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # They share the cores too, which OpenMP's idle threads would keep busy.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    garbage.collect_less_often()
    from_parent, to_parent = _take_standard_streams()
    requests = _Inbox()
    reader = threading.Thread(
        target=_read_requests_then_exit, args=(from_parent, requests), daemon=True
    )
    reader.start()

    try:
        worker = InProcess(import_object(factory)(*json.loads(arguments)))
    except (Exception, SystemExit) as error:
        _write_message(to_parent, {"failure": UserCodeFailed.from_exception(error).as_json()})
        return
    _write_message(to_parent, {})

    while message := requests.get():
        request, arrays = message
        try:
            header, results = worker.call(request["method"], *arrays, **request["options"])
        except UserCodeFailed as failure:
            header, results = {"failure": failure.as_json(), "is_spoilt": _has_lost_cuda()}, []
        _write_message(to_parent, header, results)
