"""What a process that runs tests tells the report before its first test."""

import msgspec
import pytest

from fpcheck.campaign.reports import machines
from fpcheck.harness.jobs import Job
from fpcheck.harness.sessions import JOB, LEFT_OUT
from fpcheck.support.texts import encodable


class Collected(msgspec.Struct, tag=True):
    """The tests that take part and those left out, by node id, and the software that runs them."""

    jobs: dict[str, Job]
    left_out: dict[str, str]
    machine: dict[str, str]
    code: str

    @classmethod
    def by(cls, session: pytest.Session) -> "Collected":
        return cls(
            jobs={item.nodeid: item.stash[JOB] for item in session.items if JOB in item.stash},
            left_out=encodable(session.config.stash.get(LEFT_OUT, {})),
            machine=machines.machine(),
            code=machines.code_digest(),
        )
