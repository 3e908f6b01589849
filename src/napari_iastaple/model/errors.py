"""Errors whose message is fit to show to a user as it stands."""


class IastapleError(Exception):
    """Something went wrong, and the message says what."""


class InputError(IastapleError, ValueError):
    """A file, layer or setting cannot be used. The message names it and the cause."""
