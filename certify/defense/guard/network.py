"""What the guard needs of an objectness network."""

from typing import Protocol

import torch

from detectors.boxes import Ints
from detectors.protocol import Pixels
from detectors.runtimes import Outputs


class Network(Protocol):
    """A torch module from (batch, height, width, 3) uint8 to one output."""

    cpu_only: bool

    def inputs(self, image: Pixels) -> list[Pixels]:
        """The network's inputs for an image; their outputs hold its cells in reading order."""

    def reach(self, width: int, height: int) -> tuple[Ints, Ints]:
        """The first and last image pixel that can change each column, and each row, of cells."""

    def scores(self, outputs: Outputs) -> Outputs:
        """From logits to each class's objectness, 0 to 1, cell by cell."""

    def trace(self, planes: torch.Tensor, columns: Ints, rows: Ints) -> torch.Tensor:
        """For an attacker: the objectness of this block of cells, with gradients to the image."""


def normalised(pixels: torch.Tensor) -> torch.Tensor:
    """By ImageNet's constants, never by the image's own statistics."""
    mean = torch.tensor([123.675, 116.28, 103.53], device=pixels.device)
    spread = torch.tensor([58.395, 57.12, 57.375], device=pixels.device)
    return ((pixels.float() - mean) / spread).permute(0, 3, 1, 2)
