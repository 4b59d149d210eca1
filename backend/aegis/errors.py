"""The errors that reach users as a message, never as a traceback."""


class AegisError(Exception):
    """A failure whose message names the cause and the fix."""

    exit_status = 1


class InputError(AegisError):
    """The user's file or option is at fault."""

    exit_status = 2
