"""Callbacks through which slow jobs report their progress."""

from collections.abc import Callable

Progress = Callable[[int, int], None]  # done, total
Stages = Callable[[str], Progress]  # starts a named stage


def unwatched(done: int, total: int | None) -> None:
    """A `Progress` callback that shows nothing."""


def no_stages(name: str) -> Progress:
    """A `Stages` callback that shows nothing."""
    return unwatched
