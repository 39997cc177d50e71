import pytest

from fpcheck.harness.exit_status import status_of


@pytest.mark.parametrize(
    ("failed", "facts", "status"),
    [
        ([], {}, 0),
        (["refuted"], {}, 1),
        (["proved"], {}, 1),  # of a statement that must be refuted
        (["unknown"], {}, 3),
        (["unknown", "refuted"], {}, 1),
        ([], {"is_complete": False}, 3),
        ([], {"has_finding": True}, 1),
        (["unknown"], {"has_finding": True, "is_complete": False}, 1),
    ],
)
def test_a_finding_outranks_what_is_undecided(failed, facts, status):
    assert status_of(failed, **facts) == status
