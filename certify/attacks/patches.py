"""The patches on one image, and their optimisation against a detector."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from certify.attacks.search import Moves, Search, paste
from detectors.protocol import Pixels

Position = tuple[int, int]

_FIRST_STEP, _LAST_STEP = 48, 6  # grey levels
_MOMENTUM = 0.7


@dataclass(frozen=True)
class Patches:
    """The content and the positions of the patches on one image."""

    content: torch.Tensor  # (patches, 3, height, width), whole numbers from 0 to 255
    positions: Sequence[Position]  # top-left corners; a patch may hang over the border

    def on(self, image: torch.Tensor) -> torch.Tensor:
        """Paste the patches on an image tensor of shape (3, height, width)."""
        return paste(image[None], self.content[None], torch.tensor([self.positions]))[0]

    def pasted(self, image: Pixels) -> Pixels:
        """Return the 8-bit image with the patches on it."""
        planes = self.on(torch.from_numpy(image).permute(2, 0, 1))
        return np.ascontiguousarray(planes.permute(1, 2, 0).numpy())


def descend(
    image: torch.Tensor,
    start: Patches,
    loss: Callable[[torch.Tensor], torch.Tensor],
    allowed: Callable[[Position], bool],
    steps: int,
    moves: Moves,
    rng: np.random.Generator,
) -> Iterator[Patches]:
    """Minimise `loss` by signed-gradient steps, and yield the patches after each evaluation.

    The patches move only during the first fifth of the steps. Later, their content is fitted to
    their position, and a move would undo that.
    """

    def losses(images: torch.Tensor) -> torch.Tensor:
        return loss(images[0])[None]

    def legal(corners: torch.Tensor) -> torch.Tensor:
        return torch.tensor([allowed((x, y)) for x, y in corners.tolist()])

    corners = torch.tensor([start.positions])
    search = Search(image[None], start.content[None], corners, rng, _MOMENTUM)
    stride = max(2, min(start.content.shape[2:]) // 4)
    for step in range(steps):
        search.measure(losses)
        yield Patches(search.content[0], [(x, y) for x, y in search.corners[0].tolist()])
        if step < steps / 5:
            search.move(losses, legal, moves, stride, step % len(start.positions))
        search.descend(_FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** (step / steps))
