"""Optimising patches' content and position together, against any loss."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from detectors.protocol import Pixels

Position = tuple[int, int]
Moves = Literal["none", "random", "full"]
Loss = Callable[[torch.Tensor], torch.Tensor]  # of a patched image, (3, height, width) to 255

_DIRECTIONS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
_FIRST_STEP, _LAST_STEP = 48, 6  # grey levels
_MOMENTUM = 0.7


@dataclass(frozen=True)
class Patches:
    content: torch.Tensor  # (patches, 3, height, width), whole numbers from 0 to 255
    positions: Sequence[Position]  # top-left corners; a patch may hang over the border

    def on(self, image: torch.Tensor) -> torch.Tensor:
        patched = image.clone()
        height, width = self.content.shape[2:]
        for content, (x, y) in zip(self.content, self.positions, strict=True):
            region = patched[:, max(y, 0) : y + height, max(x, 0) : x + width]
            region[:] = content[:, max(-y, 0) :, max(-x, 0) :][
                :, : region.shape[1], : region.shape[2]
            ]
        return patched

    def pasted(self, image: Pixels) -> Pixels:
        """The final 8-bit image."""
        planes = self.on(torch.from_numpy(image).permute(2, 0, 1))
        return np.ascontiguousarray(planes.permute(1, 2, 0).numpy())


def descend(
    image: torch.Tensor,
    start: Patches,
    loss: Loss,
    allowed: Callable[[Position], bool],
    steps: int,
    moves: Moves,
    rng: np.random.Generator,
) -> Iterator[Patches]:
    """Signed-gradient steps on the content. Yields each iterate just after `loss` has seen it.

    In the first fifth, each step also tries moving a patch, with its content, in one random
    direction or in all four. Later moves would only misalign what has been learnt.
    """
    content, positions = start.content, list(start.positions)
    momentum = torch.zeros_like(content)
    stride = max(2, min(content.shape[2:]) // 4)
    for step in range(steps):
        content = content.detach().requires_grad_()
        value = loss(Patches(content, positions).on(image))
        yield Patches(content.detach(), positions)
        if value.requires_grad:
            gradient = torch.autograd.grad(value, content)[0].nan_to_num()
            momentum = _MOMENTUM * momentum + gradient / gradient.abs().mean().clamp(min=1e-30)
        tries = {"none": 0, "random": 1, "full": 4}[moves] if step < steps / 5 else 0
        best, origin, which = value.item(), positions, step % len(positions)
        for dx, dy in (stride * rng.permutation(_DIRECTIONS)[:tries]).tolist():
            moved = [
                (x + dx, y + dy) if index == which else (x, y)
                for index, (x, y) in enumerate(origin)
            ]
            if allowed(moved[which]):
                with torch.no_grad():
                    if (tried := loss(Patches(content, moved).on(image)).item()) < best:
                        best, positions = tried, moved
        size = _FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** (step / steps)
        content = (content.detach() - size * momentum.sign()).round().clamp(0, 255)
