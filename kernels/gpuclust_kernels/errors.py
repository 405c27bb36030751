"""The failures that callers tell apart."""


class BackendUnavailableError(ValueError):
    """A backend was asked for by name and cannot run here."""


class NonFiniteDistanceError(ValueError):
    """A distance overflowed or is undefined. The caller looks up the rows to name them."""

    def __init__(self, message: str = "A distance overflows. Rescale the data.") -> None:
        super().__init__(message)
