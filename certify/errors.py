"""The error that users see when their input cannot be used."""

from detectors.errors import ModelError

__all__ = ["InputError", "ModelError"]


class InputError(ValueError):
    """Bad input, or a run that cannot finish. The message names the file and the cause."""
