"""Loading, running and saving a trained guard."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import safetensors.torch
import torch

from certify.defense.guard.bagnet import BagNet
from certify.defense.guard.explainer import Objectness, to_cells
from certify.defense.guard.network import Network
from certify.defense.guard.recipe import GuardIdentity, GuardInfo, NetworkName
from certify.defense.guard.tiles import TileNetwork
from certify.files import reading
from certify.tensor_files import read_description, write_tensors
from detectors.errors import blaming
from detectors.protocol import Pixels, versions
from detectors.runtimes import Outputs, Runtime, describe_fp32
from detectors.runtimes.torch import choose_device, fastest_runtime

NETWORKS: dict[NetworkName, Any] = {"tiles": TileNetwork, "bagnet33": BagNet}
_HEADER_KEY = "patchcert.guard"


class Guard:
    """A trained guard. It scores the cells of an image, always in fp32.

    Args:
        source: The file that `certify guard train` wrote.
        device: "cpu", "cuda" or "cuda:N". Default: CUDA if it is available.

    Raises:
        InputError: The file cannot be read, or is not a guard.
        ModelError: The weights do not fit the network, or the device is not available.
    """

    def __init__(self, source: str | os.PathLike[str], device: str | None = None) -> None:
        path = Path(source).expanduser()
        with reading(path):
            content = path.read_bytes()
            hint = "not a guard; make one with `certify guard train`"
            info = GuardInfo.model_validate_json(read_description(content, _HEADER_KEY, hint))
        with blaming(str(path)):
            self._network = NETWORKS[info.network](len(info.classes)).requires_grad_(False)
            self._network.load_state_dict(safetensors.torch.load(content))
            self._runtime = start_runtime(self._network, device)
        libraries = versions("torch", "numpy", "scipy", "opencv-python")
        self.identity = GuardIdentity(
            source=os.fspath(source),
            sha256=hashlib.sha256(content).hexdigest(),
            runtime=describe_fp32(self._runtime, libraries),
            info=info,
        )

    def __call__(self, image: Pixels) -> Objectness:
        """Score an RGB image of shape (height, width, 3)."""
        return score_cells(self._network, self._runtime, image)

    def trace(self, planes: torch.Tensor, region: Sequence[int]) -> torch.Tensor:
        """Return the objectness of the cells that a region affects, with gradients for attacks."""
        reaches = self._network.reach(planes.shape[2], planes.shape[1])
        columns, rows = (
            np.flatnonzero((reach[:, 0] < region[axis + 2]) & (region[axis] <= reach[:, 1]))
            for axis, reach in enumerate(reaches)
        )
        if not len(columns) or not len(rows):
            return torch.zeros(0)
        device = next(self._network.parameters()).device
        scores: torch.Tensor = self._network.trace(planes.to(device), columns, rows)
        return scores.cpu()


def start_runtime(
    network: Any, device: str | None, module: torch.nn.Module | None = None
) -> Runtime:
    """Compile the network for inference, or only its part `module` if that is given."""
    example = network.inputs(np.zeros((416, 416, 3), np.uint8))[0]
    chosen = choose_device("cpu" if network.cpu_only else device)
    return fastest_runtime((module or network).eval(), example.shape[:2], "fp32", chosen)


def run_network(network: Network, runtime: Runtime, image: Pixels) -> Outputs:
    """Return the network's raw outputs for an image."""
    return runtime.map(
        ((part, None) for part in network.inputs(image)), lambda out, _: out[0].copy()
    )


def score_cells(network: Network, runtime: Runtime, image: Pixels) -> Objectness:
    """Return the objectness of each cell of an image."""
    start = perf_counter()
    x_reach, y_reach = network.reach(image.shape[1], image.shape[0])
    scores = np.concatenate(network.scores(run_network(network, runtime, image)))
    cells = to_cells(scores.reshape(len(y_reach), len(x_reach), -1))
    return Objectness(cells, x_reach, y_reach, perf_counter() - start)


def save_guard(path: Path, network: torch.nn.Module, info: GuardInfo) -> None:
    """Write a guard file, with `info` in its header."""
    write_tensors(path, network.state_dict(), _HEADER_KEY, info)
