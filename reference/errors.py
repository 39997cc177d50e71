"""The errors that fpcheck raises on purpose. Each message is one line that names the cause."""


class FpcheckError(Exception):
    """Base of the errors below."""


class BadInput(FpcheckError, ValueError):
    """The request is malformed or contradicts itself. The command exits 2."""


class NotCovered(FpcheckError):
    """The request makes sense but is undecided or beyond a stated limit. The command exits 3.

    `reason` is the cause alone, for a caller that has already said what is not covered. By default
    it is the whole message.
    """

    def __init__(self, *args: object, reason: str | None = None) -> None:
        super().__init__(*args)
        self.reason = str(self) if reason is None else reason


class WrongNetwork(FpcheckError):
    """A built network failed its own check. The command exits 1."""
