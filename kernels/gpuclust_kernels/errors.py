"""The failures that callers tell apart."""


class BackendUnavailableError(ValueError):
    """A backend was asked for by name and cannot run here."""


class DeviceMemoryError(MemoryError):
    """The GPU refused an allocation, in these words."""

    def __str__(self) -> str:
        return (
            f"The GPU is out of memory. {self.args[0]} Free some of it, pass float32 data, "
            'or use backend="numba".'
        )


class NonFiniteDistanceError(ValueError):
    """A distance overflowed or is undefined. The caller looks up the rows to name them."""

    def __init__(self, message: str = "A distance overflows. Rescale the data.") -> None:
        super().__init__(message)
