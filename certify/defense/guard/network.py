"""The interface of an objectness network."""

from typing import Protocol

import torch

from detectors.boxes import Ints
from detectors.protocol import Pixels
from detectors.runtimes import Outputs


class Network(Protocol):
    """A torch module that takes uint8 images of shape (batch, height, width, 3)."""

    cpu_only: bool

    def inputs(self, image: Pixels) -> list[Pixels]:
        """Return the network's inputs for an image. Their outputs list its cells row by row."""

    def reach(self, width: int, height: int) -> tuple[Ints, Ints]:
        """Return the first and last image pixel that can affect each column and row of cells."""

    def scores(self, outputs: Outputs) -> Outputs:
        """Convert logits to each cell's objectness per class, from 0 to 1."""

    def trace(self, planes: torch.Tensor, columns: Ints, rows: Ints) -> torch.Tensor:
        """Return the objectness of a block of cells, with gradients for attacks."""


def normalised(pixels: torch.Tensor) -> torch.Tensor:
    """Normalise with ImageNet's constants. The image's own statistics would spread a patch."""
    mean = torch.tensor([123.675, 116.28, 103.53], device=pixels.device)
    spread = torch.tensor([58.395, 57.12, 57.375], device=pixels.device)
    return ((pixels.float() - mean) / spread).permute(0, 3, 1, 2)
