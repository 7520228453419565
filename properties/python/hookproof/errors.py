"""Errors that the engine shows without a traceback."""


class Unavailable(Exception):
    """The machine lacks something. The message says what, and how to get it. Gives exit 3."""
