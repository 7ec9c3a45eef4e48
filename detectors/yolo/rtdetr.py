"""Ultralytics' RT-DETR network."""

from typing import Any

import torch

from detectors.detections import Detections
from detectors.yolo.network import to_planes
from detectors.yolo.rows import DetrRows


class RtDetrNetwork(torch.nn.Module):
    """Maps (batch, height, width, 3) uint8 to the rows that `DetrRows` decodes."""

    tolerates_bf16 = False  # it computes box coordinates in every decoder layer

    def __init__(self, model: Any, width: int, height: int) -> None:
        super().__init__()
        self.model = model.eval()
        # The head caches its anchors on the first call. Tracing needs every call to be the same.
        model.model[-1].shapes = []
        self(torch.zeros(1, height, width, 3))

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        """Run the network on a batch of images."""
        return (self.model(to_planes(pixels))[0],)

    def candidates(self, pixels: torch.Tensor, floor: float) -> tuple[Detections, torch.Tensor]:
        """Return the boxes above `floor` for a batch of one, and their scores with gradients."""
        rows = self(pixels)[0][0]
        rows = rows[rows[:, 4] > floor]
        decode = DetrRows(width=pixels.shape[2], height=pixels.shape[1])
        return decode([rows.detach().cpu().numpy()], -1), rows[:, 4]
