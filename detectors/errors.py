"""The error that users see when a model cannot be used."""

from collections.abc import Iterator
from contextlib import contextmanager


class ModelError(ValueError):
    """A model cannot be loaded or run. The message names the model and the cause."""


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Turn any error from a model or its library into a `ModelError` that names `subject`."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{subject}: {error}") from error
    except (Exception, SystemExit) as error:
        cause = " ".join(str(error).split())[:400]
        raise ModelError(f"{subject}: {type(error).__name__}: {cause}") from error
