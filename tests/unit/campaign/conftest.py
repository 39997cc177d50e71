import time

import pytest

from fpcheck.campaign.reports.recording import Recorder


@pytest.fixture
def recorder(pytester):
    """It writes the folder r/."""
    made = Recorder(pytester.parseconfigure(), pytester.path / "r", time.monotonic())
    yield made
    made.close("finished")
