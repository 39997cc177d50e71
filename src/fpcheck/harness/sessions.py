"""What the plugin, the properties and all workers of one pytest run share. It imports little."""

import math
import os
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

if TYPE_CHECKING:
    from fpcheck.conformance.engine_under_test import Terms

RESULT_PROPERTY, DETAILS_PROPERTY = "fpcheck", "fpcheck-details"
CROSS_CHECK = "fpcheck_cross_check"
MAX_SHARDS = 1024
_MOST_SENT_BYTES = 2**26 + 1  # of one saved case: enough to tell that it is over the limit


class Job(NamedTuple):
    """One test. Its kind is replay, once or fuzz; `seconds` is a guess, and 0 if it is quick."""

    test: str
    kind: str
    seconds: float


class Task(NamedTuple):
    """How a night runs a test this time. `deadline` is on the clock of `time.monotonic`."""

    seed: int
    effort: float = 1.0
    steers: bool = False
    known_bugs: Collection[str] = ()
    deadline: float = math.inf


SHARED = pytest.StashKey[dict[str, Any]]()  # what all workers must agree on
JOB, TASK = pytest.StashKey[Job](), pytest.StashKey[Task]()
HOLD = pytest.StashKey[Callable[[dict[str, Any]], object]]()  # takes an unfinished test's entry
_COPIES = pytest.StashKey[Path]()


def settle(config: pytest.Config) -> dict[str, Any]:
    """Choose the seed and read the saved cases, before any worker starts."""
    seed, cases = config.getoption("fpcheck_seed"), {}
    for path in sorted(cases_folder(config).glob("*.json")):
        name = os.fsencode(path.name)  # xdist cannot send every name as text
        cases[name] = b""
        with suppress(OSError), path.open("rb") as file:
            cases[name] = file.read(_MOST_SENT_BYTES)
    return {
        "seed": int.from_bytes(os.urandom(4)) if seed is None else seed,
        "cases": cases,
        "engine": dict.fromkeys(("formats", "activations", "arithmetic")),
    }


def is_property(report: pytest.TestReport) -> bool:
    """A property names its chapter as soon as it is set up."""
    return any(name == DETAILS_PROPERTY for name, _ in report.user_properties)


def run_seed(config: pytest.Config) -> int:
    """The one seed of this run, on every worker."""
    return int(config.stash[SHARED]["seed"])


def cases_folder(config: pytest.Config) -> Path:
    return Path(config.invocation_params.dir, config.getoption("fpcheck_cases"))


def saved_at_start(config: pytest.Config) -> list[Path]:
    """A worker on another machine gets copies."""
    paths = []
    for encoded, content in config.stash[SHARED]["cases"].items():
        name = os.fsdecode(encoded)
        path = cases_folder(config) / name
        if not path.exists():
            if _COPIES not in config.stash:
                folder = tempfile.TemporaryDirectory(prefix="fpcheck-")
                config.add_cleanup(folder.cleanup)
                config.stash[_COPIES] = Path(folder.name)
            (path := config.stash[_COPIES] / name).write_bytes(content)
        paths.append(path)
    return paths


def engine_terms(config: pytest.Config) -> "Terms":
    from fpcheck.conformance.engine_under_test import Terms

    asked = (config.getoption(f"fpcheck_{it}") for it in ("format", "activation", "arithmetic"))
    return Terms(config.stash[SHARED]["engine"], *asked)
