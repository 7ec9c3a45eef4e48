"""Runtimes that execute a network on many inputs of different shapes."""

from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

# The environment variable with the number of cores that a cluster's worker may use.
# OMP_NUM_THREADS would not do, because Ultralytics sets it.
CPUS_VARIABLE = "PATCHCERT_CPUS"

Image = NDArray[np.uint8] | NDArray[np.float32]  # laid out as the network takes it
Outputs = list[NDArray[np.float32]]  # of one input, without a batch axis
Context = TypeVar("Context")
Result = TypeVar("Result")


class Runtime(Protocol):
    """Runs one network. Its name, device and libraries go into the detector's identity."""

    name: str
    device: str
    libraries: dict[str, str]

    def map(
        self,
        inputs: Iterable[tuple[Image, Context]],
        finish: Callable[[Outputs, Context], Result],
    ) -> list[Result]:
        """Run the network on each input, independently of the others.

        Args:
            inputs: Pairs of an image and any context that `finish` needs for it.
            finish: Turns the outputs for one image into a result. It must copy whatever it keeps,
                because the output buffers are reused.

        Returns:
            The results, in the order of the inputs.
        """


def describe_fp32(runtime: Runtime, other_libraries: dict[str, str]) -> str:
    """Name a runtime, its device and the libraries' versions. Evidence is keyed by this text."""
    libraries = runtime.libraries | other_libraries
    listed = ", ".join(f"{name} {version}" for name, version in libraries.items())
    return f"{runtime.name}, fp32, on {runtime.device} ({listed})"
