"""Optimising patches' content and position together, against any loss, on a batch of images."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

Moves = Literal["none", "random", "full"]
Loss = Callable[[Tensor], Tensor]  # patched images, (n, 3, height, width) to 255, to (n,)
Allowed = Callable[[Tensor], Tensor]  # (n, 2) top-left corners to (n,) flags

_DIRECTIONS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
_TRIES = {"none": 0, "random": 1, "full": 4}


def paste(images: Tensor, content: Tensor, corners: Tensor) -> Tensor:
    """`content` is (n, patches, 3, height, width), at (n, patches, 2) `x y`. It may overhang."""
    height, width = images.shape[2:]
    xs = corners[..., :1, None] + torch.arange(content.shape[4], device=corners.device)
    ys = corners[..., 1:, None] + torch.arange(content.shape[3], device=corners.device)[:, None]
    inside = (xs >= 0) & (xs < width) & (ys >= 0) & (ys < height)
    # What overhangs goes to a spare cell past the last pixel.
    cells = torch.where(inside, ys * width + xs, height * width).flatten(2)
    flat = pad(images.flatten(2), (0, 1))
    for at, values in zip(cells.unbind(1), content.flatten(3).unbind(1), strict=True):
        flat.scatter_(2, at[:, None].expand_as(values), values.to(flat.dtype))
    return flat[..., :-1].reshape(images.shape)


@dataclass
class Search:
    """Lowers each image's loss. A step is `measure`, then `move` if wanted, then `descend`."""

    images: Tensor
    content: Tensor  # whole numbers from 0 to 255
    corners: Tensor
    rng: np.random.Generator
    momentum: float = 0

    def __post_init__(self) -> None:
        self._heading = torch.zeros_like(self.content)

    def patched(self) -> Tensor:
        return paste(self.images, self.content, self.corners)

    def measure(self, loss: Loss) -> Tensor:
        """The losses as the patches stand. Their gradient steers the next `descend`."""
        content = self.content.detach().requires_grad_()
        values = loss(paste(self.images, content, self.corners))
        if values.requires_grad:
            gradient = torch.autograd.grad(values.sum(), content)[0].nan_to_num()
            size = gradient.abs().mean((1, 2, 3, 4), keepdim=True).clamp(min=1e-30)
            self._heading = self.momentum * self._heading + gradient / size
        self._values = values.detach()
        return self._values

    @torch.no_grad()
    def move(self, loss: Loss, allowed: Allowed, moves: Moves, stride: int, patch: int = 0) -> None:
        """Try one random direction or all four, and take the best that lowers the loss."""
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
        self.content = (self.content - grey_levels * self._heading.sign()).round().clamp(0, 255)

    def keep(self, rows: Tensor) -> None:
        """Go on with only these images."""
        self.images, self.corners = self.images[rows], self.corners[rows]
        self.content, self._heading = self.content[rows], self._heading[rows]
        self._values = self._values[rows]
