"""Runtimes that execute a network on many inputs of different shapes."""

from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from detectors.protocol import Pixels

# Holds the cores that a cluster's worker may use. Ultralytics sets OMP_NUM_THREADS itself.
CPUS_VARIABLE = "PATCHCERT_CPUS"

Outputs = list[NDArray[np.float32]]  # of one input, without a batch axis
Context = TypeVar("Context")
Result = TypeVar("Result")


class Runtime(Protocol):
    name: str
    device: str
    libraries: dict[str, str]

    def map(
        self,
        inputs: Iterable[tuple[Pixels, Context]],
        finish: Callable[[Outputs, Context], Result],
    ) -> list[Result]:
        """`finish` of each input's outputs, in order. It must copy whatever it keeps."""
