"""The error that operators turn into a report."""


class AddonError(Exception):
    """A failure whose message names the cause and the fix."""
