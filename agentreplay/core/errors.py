"""The one error that users are shown without a traceback."""


class InputError(Exception):
    """A file, setting or argument cannot be used. The message names the place and the cause."""
