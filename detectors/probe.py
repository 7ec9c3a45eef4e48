"""A small network with fixed random weights, for checking a device without a user's model."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn

from detectors.detections import Detections
from detectors.errors import blaming
from detectors.protocol import Detector, Precision, versions
from detectors.runtimes import Outputs
from detectors.runtimes.torch import choose_device, fastest_runtime, weights_hash
from detectors.settings import DetectorSettings
from detectors.yolo.detector import Origin, Yolo
from detectors.yolo.letterbox import Letterbox

_SOURCE = "the built-in test network"
_CHANNELS = (3, 16, 32, 64, 64, 64)
_STRIDE = 2 ** (len(_CHANNELS) - 1)
_SIDE = 320


class ProbeNetwork(nn.Module):
    """Gives each cell of a (batch, height, width, 3) uint8 input one score."""

    def __init__(self) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(0)
        self.kernels = nn.ParameterList(
            torch.randn(after, before, 3, 3, generator=generator) * (2 / (9 * before)) ** 0.5
            for before, after in pairwise(_CHANNELS)
        ).requires_grad_(False)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor]:
        """Return the scores, with shape (batch, rows, columns)."""
        features = images.permute(0, 3, 1, 2).float() / 64 - 2
        for kernel in self.kernels:
            features = torch.conv2d(features, kernel, stride=2, padding=1).relu()
        return (features.mean(dim=1).tanh(),)


def load_probe(precision: Precision, device: str | None) -> Detector:
    """Build a detector that runs the test network in the same runtime as a YOLO checkpoint.

    Args:
        precision: The number format in which the network computes.
        device: `cpu`, `cuda`, `cuda:N` or `N`. None means CUDA if it is available.

    Returns:
        A detector that reports each cell as a box. It recognises no objects.

    Raises:
        ModelError: If the device cannot be used, or cannot compute in this precision.
    """
    network, settings = ProbeNetwork().eval(), DetectorSettings(max_det=(_SIDE // _STRIDE) ** 2)
    origin = Origin(["cell"], weights_hash(network), settings, versions("torch"))
    with blaming(_SOURCE):
        runtime = fastest_runtime(network, (_SIDE, _SIDE), precision, choose_device(device))
    detector = Yolo(origin, settings, precision, Letterbox(_SIDE, _SIDE, _STRIDE), runtime, _cells)
    detector.source = _SOURCE
    return detector


def _cells(outputs: Outputs, floor: float) -> Detections:
    (scores,) = outputs
    rows, columns = np.nonzero(scores > floor)
    boxes = np.stack([columns, rows, columns + 1, rows + 1], axis=1) * _STRIDE
    return Detections.of(boxes, scores[rows, columns], np.zeros(len(rows)))
