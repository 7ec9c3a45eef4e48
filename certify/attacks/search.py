"""Optimising the content and position of patches for any loss, on a batch of images."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

Moves = Literal["none", "random", "full"]
Loss = Callable[[Tensor], Tensor]  # from (n, 3, height, width) images, 0 to 255, to (n,) losses
Allowed = Callable[[Tensor], Tensor]  # from (n, 2) top-left corners to (n,) booleans

_DIRECTIONS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
_TRIES = {"none": 0, "random": 1, "full": 4}


def paste(images: Tensor, content: Tensor, corners: Tensor) -> Tensor:
    """Paste patches on a batch of images. A patch may extend past the border.

    Args:
        images: Shape (n, 3, image height, image width).
        content: Shape (n, patches, 3, patch height, patch width).
        corners: The top-left corners as `x y`, of shape (n, patches, 2).
    """
    height, width = images.shape[2:]
    xs = corners[..., :1, None] + torch.arange(content.shape[4], device=corners.device)
    ys = corners[..., 1:, None] + torch.arange(content.shape[3], device=corners.device)[:, None]
    inside = (xs >= 0) & (xs < width) & (ys >= 0) & (ys < height)
    # Pixels outside the image are written to a spare cell, which is then dropped.
    cells = torch.where(inside, ys * width + xs, height * width).flatten(2)
    flat = pad(images.flatten(2), (0, 1))
    for at, values in zip(cells.unbind(1), content.flatten(3).unbind(1), strict=True):
        flat.scatter_(2, at[:, None].expand_as(values), values.to(flat.dtype))
    return flat[..., :-1].reshape(images.shape)


@dataclass
class Search:
    """Minimises each image's loss. One step is `measure`, an optional `move`, and `descend`."""

    images: Tensor
    content: Tensor  # whole numbers from 0 to 255
    corners: Tensor
    rng: np.random.Generator
    momentum: float = 0

    def __post_init__(self) -> None:
        self._direction = torch.zeros_like(self.content)

    def patched(self) -> Tensor:
        """Return the images with the current patches on them."""
        return paste(self.images, self.content, self.corners)

    def measure(self, loss: Loss) -> Tensor:
        """Return the current losses, and keep their gradient for the next `descend`."""
        content = self.content.detach().requires_grad_()
        values = loss(paste(self.images, content, self.corners))
        if values.requires_grad:
            gradient = torch.autograd.grad(values.sum(), content)[0].nan_to_num()
            size = gradient.abs().mean((1, 2, 3, 4), keepdim=True).clamp(min=1e-30)
            self._direction = self.momentum * self._direction + gradient / size
        self._values = values.detach()
        return self._values

    @torch.no_grad()
    def move(self, loss: Loss, allowed: Allowed, moves: Moves, stride: int, patch: int = 0) -> None:
        """Try moving a patch in one random direction or in all four. Keep the best improvement."""
        origin, best = self.corners, self._values
        order = self.rng.random((len(origin), 4)).argsort(axis=1)
        for directions in order.T[: _TRIES[moves]]:
            moved = origin.clone()
            moved[:, patch] += torch.from_numpy(stride * _DIRECTIONS[directions]).to(origin.device)
            if (legal := allowed(moved[:, patch])).any():
                tried = loss(paste(self.images, self.content, moved))
                better = legal & (tried < best)
                best = torch.where(better, tried, best)
                self.corners = torch.where(better[:, None, None], moved, self.corners)

    def descend(self, grey_levels: float) -> None:
        """Change each pixel of the patches by `grey_levels`, against the gradient's sign."""
        self.content = (self.content - grey_levels * self._direction.sign()).round().clamp(0, 255)

    def keep(self, rows: Tensor) -> None:
        """Continue the search with only these images."""
        self.images, self.corners = self.images[rows], self.corners[rows]
        self.content, self._direction = self.content[rows], self._direction[rows]
        self._values = self._values[rows]
