"""The error that users see when a model cannot be used."""

from collections.abc import Iterator
from contextlib import contextmanager


class ModelError(ValueError):
    """A model that cannot be loaded or run. The message names it and the cause."""


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Turn whatever a model or its library raises into one message about `subject`."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{subject}: {error}") from error
    except (Exception, SystemExit) as error:
        cause = " ".join(str(error).split())[:400]
        raise ModelError(f"{subject}: {type(error).__name__}: {cause}") from error
