"""Pausing Python's cycle collector while a large dataset or report is built."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the cycle collector for a block or, as a decorator, for a function.

    Labels and reports are millions of small objects that form no cycles. The collector would
    scan them again and again, which takes over a third of the time. Memory is still freed as usual
    by reference counting. Do not run a network in the block, because its tensors can form cycles.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
