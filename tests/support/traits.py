"""What a defence's defaults depend on, for tests that need no detector."""

from typing import NamedTuple


class Traits(NamedTuple):
    view_depth: float
    family: str | None = None
