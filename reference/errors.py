"""The errors that fpcheck raises on purpose. Each message is one line that names the cause."""


class FpcheckError(Exception):
    """Base of the errors below."""


class BadInput(FpcheckError, ValueError):
    """The request is malformed or contradicts itself. The command exits 2."""


class NotCovered(FpcheckError):
    """The request makes sense but is undecided or beyond a stated limit. The command exits 3."""


class WrongNetwork(FpcheckError):
    """A built network failed its own check. The command exits 1."""
