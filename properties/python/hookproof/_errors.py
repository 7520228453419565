"""Exceptions that the engine tells apart from a library's own."""


class PlannedError(RuntimeError):
    """What a program makes a callback or a forward raise. Let it pass."""


class Unavailable(Exception):
    """The machine lacks something. The message says what, and how to get it. Gives exit 3."""


class BadUsage(Exception):
    """The command was given something wrong. Gives exit 2."""
