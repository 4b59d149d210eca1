"""The errors that operators turn into a report."""


class AddonError(Exception):
    """A failure whose message names the cause and the fix. One from the backend has the backend's `code`."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class CancelledError(AddonError):
    """The artist has stopped the work."""
