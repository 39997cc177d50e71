"""Ending a worker together with all that it has started, such as the process of an engine."""

import os
import signal
import sys
from contextlib import suppress


def lead_own_group() -> None:
    """This also keeps the terminal's Ctrl-C from the worker, so that the controller decides."""
    if sys.platform != "win32" and os.getpgrp() != os.getpid():
        os.setpgid(0, 0)


def kill_group(leader: int) -> None:
    """Windows has no such groups. There an engine's process ends when its pipe closes."""
    with suppress(ProcessLookupError, PermissionError):  # all of it has ended already
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)
