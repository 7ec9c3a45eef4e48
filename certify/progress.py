"""How long jobs tell their callers how far they are."""

from collections.abc import Callable

Progress = Callable[[int, int], None]  # done, total
Stages = Callable[[str], Progress]  # starts a named stage


def unwatched(done: int, total: int | None) -> None:
    """For callers that show no progress."""


def no_stages(name: str) -> Progress:
    return unwatched
