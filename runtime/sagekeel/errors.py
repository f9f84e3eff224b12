"""The error that a user can fix."""


class SagekeelError(Exception):
    """A call or a file that cannot be used.

    The message names the cause and the fix. Commands print it, and exit with 2.
    """
