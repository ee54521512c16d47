"""The errors that a user can cause."""


class InputError(ValueError):
    """Bad input. The message is one line: where, why, and what to do."""


class UnsupportedError(InputError):
    """Well-formed input that uses a feature which cannot be verified exactly."""
