"""The tile network. A frozen ResNet-18 sees each tile alone, so the receptive field is exact."""

from itertools import product

import cv2
import numpy as np
import torch
from scipy.special import softmax
from torch import nn
from torch.nn.functional import interpolate
from torchvision.models import resnet18

from certify.defense.guard.network import normalised
from detectors.boxes import Ints
from detectors.protocol import Pixels
from detectors.runtimes import Outputs

TILES_ALONG = 13  # along the long side, which gives 32 px tiles at 416 px
ENLARGED = 64
FEATURES = 128 + 256 + 512
_TILES_AT_ONCE = 26


class TileFeatures(nn.Module):
    """The frozen backbone, which pools the features of ResNet stages 2 to 4 for each tile."""

    def __init__(self) -> None:
        super().__init__()
        self.resnet = resnet18()
        self.resnet.fc = nn.Identity()

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        """Take enlarged tiles stacked vertically, and return (batch, tiles, features)."""
        net = self.resnet
        tiles = normalised(pixels.reshape(-1, ENLARGED, ENLARGED, 3))
        features, pooled = net.layer1(net.maxpool(net.bn1(net.conv1(tiles)).relu())), []
        for stage in (net.layer2, net.layer3, net.layer4):
            features = stage(features)
            pooled.append(features.mean((2, 3)))
        return (torch.cat(pooled, 1).reshape(pixels.shape[0], -1, FEATURES),)


class TileNetwork(nn.Module):
    """The backbone with a trained head, as an implementation of `Network`."""

    cpu_only = False

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.features = TileFeatures().requires_grad_(False)
        self.head = nn.Sequential(
            nn.BatchNorm1d(FEATURES, eps=1e-4, affine=False),  # fixed statistics once trained
            nn.Linear(FEATURES, 256),
            nn.ReLU(),
            nn.Dropout(0.3),
            nn.Linear(256, classes + 1),  # the background is last
        )

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        """Return logits of shape (batch, tiles, classes + 1)."""
        (features,) = self.features(pixels)
        logits = self.head(features.flatten(0, 1))
        return (logits.reshape(pixels.shape[0], -1, logits.shape[-1]),)

    def inputs(self, image: Pixels) -> list[Pixels]:
        """Cut the image into tiles, enlarge each one, and stack them in batches."""
        columns, rows = self.reach(image.shape[1], image.shape[0])
        # Tiles are cut first and resized one by one, so no pixel affects a neighbouring tile.
        tiles = [
            cv2.resize(
                image[top : bottom + 1, left : right + 1],
                (ENLARGED, ENLARGED),
                interpolation=cv2.INTER_AREA if right - left > ENLARGED else cv2.INTER_CUBIC,
            )
            for (top, bottom), (left, right) in product(rows, columns)
        ]
        starts = range(0, len(tiles), _TILES_AT_ONCE)
        return [
            np.concatenate(tiles[start : start + _TILES_AT_ONCE], dtype=np.uint8)
            for start in starts
        ]

    def reach(self, width: int, height: int) -> tuple[Ints, Ints]:
        """Return the tiles' own pixel ranges."""
        return _tiles(width, max(width, height)), _tiles(height, max(width, height))

    def scores(self, outputs: Outputs) -> Outputs:
        """Return the probability that each tile is not background."""
        return [1 - softmax(logits, axis=1)[:, -1:] for logits in outputs]

    def trace(self, planes: torch.Tensor, columns: Ints, rows: Ints) -> torch.Tensor:
        """Run the network on only these tiles."""
        x_reach, y_reach = self.reach(planes.shape[2], planes.shape[1])
        tiles = [
            interpolate(
                planes[None, :, top : bottom + 1, left : right + 1], ENLARGED, mode="bicubic"
            )
            for (top, bottom), (left, right) in product(
                y_reach[rows].tolist(), x_reach[columns].tolist()
            )
        ]
        logits: torch.Tensor = self(torch.cat(tiles, dim=2).permute(0, 2, 3, 1))[0]
        return 1 - logits.softmax(dim=2)[..., -1]


def _tiles(length: int, long_side: int) -> Ints:
    # Mostly rounded down: with narrower tiles, a tile-sized patch could touch three in a row.
    count = min(max(int(length * TILES_ALONG / long_side + 0.25), 1), length)
    edges = np.rint(np.linspace(0, length, count + 1)).astype(np.int64)
    return np.stack([edges[:-1], edges[1:] - 1], axis=1)
