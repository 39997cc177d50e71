"""A failure of a user's code reaches the caller as facts, and the next call still works."""

from contextlib import closing

import pytest

from fpcheck.targets.isolation import UserCodeFailed, WorkerProcess

SOURCE = """
import os

class OutOfMemoryError(RuntimeError):
    pass

class Target:
    def identify(self):
        return {"pid": os.getpid()}, []

    def exhaust_memory(self):
        raise MemoryError

    def exhaust_device(self):
        raise OutOfMemoryError

    def mention_memory(self):
        raise ValueError("MemoryError")

    def import_absent(self):
        import absent_module

    def leave(self):
        os.write(2, b"last words\\n")
        os._exit(7)
"""


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    file = tmp_path_factory.mktemp("worker") / "user_code.py"
    file.write_text(SOURCE)
    with closing(WorkerProcess(f"{file}:Target", [], seconds=60)) as worker:
        yield worker


def failure_of(worker, method):
    with pytest.raises(UserCodeFailed) as caught:
        worker.call(method)
    return caught.value


@pytest.mark.parametrize(
    ("method", "exception_type", "is_out_of_memory", "missing_module"),
    [
        ("exhaust_memory", "MemoryError", True, None),
        ("exhaust_device", "OutOfMemoryError", True, None),
        ("mention_memory", "ValueError", False, None),
        ("import_absent", "ModuleNotFoundError", False, "absent_module"),
    ],
)
def test_an_exception_leaves_the_process_running(
    worker, method, exception_type, is_out_of_memory, missing_module
):
    before = worker.call("identify")
    failure = failure_of(worker, method)
    assert (failure.kind, failure.exception_type) == ("raised", exception_type)
    assert (failure.is_out_of_memory, failure.missing_module) == (is_out_of_memory, missing_module)
    assert worker.call("identify") == before


def test_a_fresh_process_follows_a_crash(worker):
    before = worker.call("identify")
    failure = failure_of(worker, "leave")
    assert failure.kind == "crashed"
    assert str(failure) == "crashed its process (exit status 7; last words)"
    assert worker.call("identify") != before
