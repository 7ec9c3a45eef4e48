"""The patches on one photo, and the search for them against a detector."""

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
    content: torch.Tensor  # (patches, 3, height, width), whole numbers from 0 to 255
    positions: Sequence[Position]  # top-left corners; a patch may hang over the border

    def on(self, image: torch.Tensor) -> torch.Tensor:
        return paste(image[None], self.content[None], torch.tensor([self.positions]))[0]

    def pasted(self, image: Pixels) -> Pixels:
        """The final 8-bit image."""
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
    """Yields each iterate just after `loss` has seen it.

    Patches move only in the first fifth. Later moves would misalign what has been learnt.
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
