"""BagNet-33, the published objectness network: receptive field 33, stride 8, at 416 x 416."""

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn.functional import interpolate

from certify.defense.guard.network import normalised
from detectors.boxes import Ints
from detectors.protocol import Pixels
from detectors.runtimes import Outputs

SIDE, FIELD, STRIDE = 416, 33, 8
CELLS = (SIDE - FIELD) // STRIDE + 1
# Logits are clipped here and scaled to 0..1, so the published threshold of 32 is 0.125.
LARGEST_LOGIT = 256


class _Bottleneck(nn.Module):
    """The names match the authors' checkpoints. No padding keeps the receptive field small."""

    def __init__(self, given: int, width: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(given, width, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, kernel, stride, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3, self.bn3 = nn.Conv2d(width, 4 * width, 1, bias=False), nn.BatchNorm2d(4 * width)
        nn.init.zeros_(self.bn3.weight)
        self.downsample: nn.Module = nn.Identity()
        if given != 4 * width:
            self.downsample = nn.Sequential(
                nn.Conv2d(given, 4 * width, 1, stride, bias=False), nn.BatchNorm2d(4 * width)
            )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        inner = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu())).relu()
        inner = self.bn3(self.conv3(inner))
        summed: torch.Tensor = (
            inner + self.downsample(features)[..., : inner.shape[2], : inner.shape[3]]
        )
        return summed.relu()


def _stage(given: int, width: int, blocks: int, stride: int) -> nn.Sequential:
    rest = (_Bottleneck(4 * width, width, 1, 1) for _ in range(blocks - 1))
    return nn.Sequential(_Bottleneck(given, width, 3, stride), *rest)


class BagNet(nn.Module):
    """BagNet-33, as an implementation of `Network`."""

    # With cuDNN's Winograd and FFT kernels, pixels outside a cell's field affect its rounding.
    cpu_only = True

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(3, 64, 1, bias=False), nn.Conv2d(64, 64, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1, self.layer2 = _stage(64, 64, 3, 2), _stage(256, 128, 4, 2)
        self.layer3, self.layer4 = _stage(512, 256, 6, 2), _stage(1024, 512, 3, 1)
        self.fc = nn.Linear(2048, classes + 1)  # the background is last

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        """Return logits of shape (batch, rows, columns, classes + 1)."""
        features = self.bn1(self.conv2(self.conv1(normalised(pixels)))).relu()
        features = self.layer4(self.layer3(self.layer2(self.layer1(features))))
        return (self.fc(features.permute(0, 2, 3, 1)),)

    def inputs(self, image: Pixels) -> list[Pixels]:
        """Return the image, resized to 416 x 416."""
        return [
            np.asarray(cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_LINEAR), np.uint8)
        ]

    def reach(self, width: int, height: int) -> tuple[Ints, Ints]:
        """Return each cell's receptive field, widened by the pixels that resizing reads."""
        return _reach(width), _reach(height)

    def scores(self, outputs: Outputs) -> Outputs:
        """Drop the background class and scale the logits."""
        return [logits[..., :-1] / np.float32(LARGEST_LOGIT) for logits in outputs]

    def trace(self, planes: torch.Tensor, columns: Ints, rows: Ints) -> torch.Tensor:
        """Run the network on only the part of the image that these cells depend on."""
        frame = interpolate(planes[None], SIDE, mode="bilinear").permute(0, 2, 3, 1)
        y, x = (slice(STRIDE * cells[0], STRIDE * cells[-1] + FIELD) for cells in (rows, columns))
        logits: torch.Tensor = self(frame[:, y, x])[0]
        return logits[..., :-1].amax(dim=3).clamp(min=0) / LARGEST_LOGIT


def _reach(length: int) -> Ints:
    resized = STRIDE * np.arange(CELLS)[:, None] + (0, FIELD - 1)
    # Bilinear resizing reads the two pixels around this point. The margin is for its rounding.
    source = (resized + 0.5) * length / SIDE - 0.5
    return np.asarray(np.clip(np.floor(source + np.array([-0.01, 1.01])), 0, length - 1), np.int64)
