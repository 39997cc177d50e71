"""With an engine named, the statements that do not run on it are not even imported."""

from pathlib import Path

import pytest

_OF_THE_ENGINE = Path(__file__).with_name("test_engines.py")


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    if config.getoption("fpcheck_engine") and collection_path != _OF_THE_ENGINE:
        return True
    return None
