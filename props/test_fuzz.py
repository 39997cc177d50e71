"""The sampled properties as plain Hypothesis tests, which is what `hypothesis fuzz` collects.

They are collected only under `-m hypothesis`, so that no other run tries them twice.
"""

import inspect
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import hypothesis
import pytest
from hypothesis import strategies as st

from fpcheck.harness import saved_cases as finds
from fpcheck.harness.claims import STATEMENTS, Case, Claim, reproducer
from fpcheck.harness.documents import write_document
from fpcheck.harness.runner import Runner
from fpcheck.harness.sessions import cases_folder
from fpcheck.props import (
    test_conditions,
    test_gadgets,
    test_iterates,
    test_lemmas,
    test_robustness,
    test_theorems,
)
from fpcheck.props.settings import Scope, scope_of

_MODULES = test_theorems, test_gadgets, test_conditions, test_robustness, test_iterates, test_lemmas

Calls = st.SearchStrategy[tuple[Claim, Case]]


def _calls(test: Callable[..., None], cells: Sequence[object]) -> list[Calls]:
    """What a property would sample in each of its cells."""
    found: list[Calls] = []

    class Listener(Runner):
        def sample_cases(self, claim: Claim, cases: st.SearchStrategy[Case], *_: Any) -> None:
            found.append(st.tuples(st.just(claim), cases))

    for cell in cells:
        with suppress(pytest.skip.Exception):
            test(Listener(0, 1, print), cell)
    return found


def targets(scope: Scope) -> dict[str, Calls]:
    """By the name of each sampled property."""
    ranges, found = scope.sampled_ranges(), {}
    for name, test in (pair for module in _MODULES for pair in vars(module).items()):
        if name.startswith("test_"):
            over = list(inspect.signature(test).parameters)[1]
            if over in ranges and (calls := _calls(test, ranges[over]())):
                found[name.removeprefix("test_")] = st.one_of(calls)
    return found


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    found = targets(scope_of(metafunc.config))
    folder = cases_folder(metafunc.config)
    metafunc.parametrize(
        ("calls", "folder"), [(it, folder) for it in found.values()], ids=list(found)
    )


def _save(folder: Path, claim: Claim, case: Case, error: Exception) -> None:
    """One file for each bug, which a smaller case replaces while the fuzzer shrinks."""
    path = folder / f"{finds.PREFIX}fuzz-{zlib.crc32(finds.bug_of(error).encode()):08x}.json"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        write_document(path, finds.case_file(claim, case, STATEMENTS[claim], "-", None)[1])


@hypothesis.settings(deadline=None, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(data=st.data())
def test_fuzz(calls: Calls, folder: Path, data: st.DataObject) -> None:
    claim, case = data.draw(calls)
    try:
        claim(**case)
    except Exception as error:
        _save(folder, claim, case, error)
        error.add_note(reproducer(claim, case))
        raise
