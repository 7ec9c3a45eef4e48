"""The image-specific, untargeted, location-optimised patch of Rao, Stutz and Schiele (2020)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from certify.art.classifier import is_right, log_odds, margins
from certify.art.cnn import Cnn
from certify.art.recipe import Variant
from certify.attacks.search import Loss, Moves, Search, paste
from certify.progress import Progress

_MOVES: dict[Variant, Moves] = {"random-moves": "random", "full-moves": "full"}
_FOOLED = 0.1  # a margin, since the search uses lower precision than the final check
_MAP_POSITIONS = 9  # along each axis


class Placed(NamedTuple):
    """One patch for each image."""

    content: Tensor  # (n, 1, 3, side, side)
    corners: Tensor  # (n, 1, 2)


@dataclass(frozen=True)
class Layout:
    """The patch's size and allowed positions: the paper's at 32 px, and scaled for other sizes."""

    side: int

    @property
    def patch(self) -> int:
        """The side of the patch, in pixels."""
        return self.side // 4

    def allows(self, corners: Tensor) -> Tensor:
        """Return which corners keep the patch inside the image and off its centre.

        The centre stays visible so that a person can still recognise the class.
        """
        first = round(self.side * 11 / 32)
        inside = ((corners >= 0) & (corners <= self.side - self.patch)).all(1)
        return inside & ((corners + self.patch <= first) | (corners >= self.side - first)).any(1)

    @cached_property
    def corners(self) -> Tensor:
        """All allowed top-left corners."""
        every = torch.cartesian_prod(torch.arange(self.side), torch.arange(self.side))
        return every[self.allows(every)]


@dataclass(frozen=True)
class PatchAttack:
    """The attack's settings."""

    variant: Variant
    steps: int
    step_size: float  # as a fraction of the range from black to white
    restarts: int = 1

    def __call__(self, model: Cnn, images: Tensor, labels: Tensor, rng: Generator) -> Tensor:
        """Return each image with a patch that fools the model, or unchanged if none was found."""
        result, left, layout = images.clone(), self.restarts, Layout(images.shape[-1])
        unfooled = is_right(model, images, labels).nonzero()[:, 0]
        while left and len(unfooled):
            # As images are fooled, their places in the batch go to restarts of the others.
            together = min(max(model.batch_size // len(unfooled), 1), left)
            for rows in unfooled.repeat(together).split(model.batch_size):
                start = self.starts(layout, len(rows), rng)
                patched = self._fooling(model, images[rows], labels[rows], start, rng)
                for index in (~is_right(model, patched, labels[rows])).nonzero()[:, 0]:
                    result[rows[index]] = patched[index]
                    unfooled = unfooled[unfooled != rows[index]]
            left -= together
        return result

    def successes(
        self, model: Cnn, images: Tensor, labels: Tensor, rng: Generator, progress: Progress
    ) -> Tensor:
        """Count the images that a fixed patch fools at each grid position. NaN: not allowed."""
        layout, still = Layout(images.shape[-1]), replace(self, variant="random")
        along = torch.linspace(0, layout.side - layout.patch, _MAP_POSITIONS).round().long()
        grid = torch.cartesian_prod(along, along).flip(1)
        counts = torch.where(layout.allows(grid), 0.0, torch.nan)
        trials = torch.cartesian_prod(
            layout.allows(grid).nonzero()[:, 0], torch.arange(len(images))
        )
        batches = trials.split(model.batch_size) if len(images) else ()
        for done, (cells, rows) in enumerate(batch.T for batch in batches):
            progress(done, len(batches))
            start = self.starts(layout, len(rows), rng)._replace(corners=grid[cells, None])
            patched = still._fooling(model, images[rows], labels[rows], start, rng)
            counts.index_add_(0, cells, (~is_right(model, patched, labels[rows])).float())
        return counts.reshape(_MAP_POSITIONS, _MAP_POSITIONS)

    def starts(self, layout: Layout, count: int, rng: Generator) -> Placed:
        """Return `count` patches of noise, at their starting positions."""
        noise = rng.integers(256, size=(count, 1, 3, layout.patch, layout.patch))
        corners = torch.full((count, 2), layout.side * 3 // 32)
        if self.variant != "fixed":
            corners = layout.corners[rng.integers(len(layout.corners), size=count).tolist()]
        return Placed(torch.from_numpy(noise.astype(np.float32)), corners[:, None])

    def worst(
        self,
        model: Cnn,
        images: Tensor,
        labels: Tensor,
        start: Placed,
        rng: Generator,
        enough: float = torch.inf,
    ) -> Placed:
        """Return each image's most harmful patch. Stop once a wrong class leads by `enough`."""
        images, labels, *patches = (t.to(model.device) for t in (images.float(), labels, *start))
        search, best = (
            Search(images, patches[0], patches[1], rng),
            Placed(*(t.clone() for t in patches)),
        )
        rows, scores = torch.arange(len(images), device=model.device), torch.empty(0)
        lowest = torch.full_like(rows, torch.inf, dtype=torch.float32)

        def loss(patched: Tensor) -> Tensor:
            nonlocal scores
            scores = model(patched)
            return log_odds(scores, labels[rows])

        for steps_left in range(self.steps, -1, -1):
            with torch.set_grad_enabled(steps_left > 0):
                values = search.measure(loss)
            fooled = margins(scores.detach(), labels[rows]) < -enough
            better = fooled | (values < lowest[rows])
            best.content[rows[better]], best.corners[rows[better]] = (
                search.content[better],
                search.corners[better],
            )
            lowest[rows[better]] = values[better]
            if not steps_left or fooled.all():
                break
            rows = rows[~fooled]
            search.keep(~fooled)
            self._advance(search, loss)
        return Placed(*(t.cpu() for t in best))

    def _fooling(
        self, model: Cnn, images: Tensor, labels: Tensor, start: Placed, rng: Generator
    ) -> Tensor:
        return paste(images, *self.worst(model, images, labels, start, rng, _FOOLED))

    def _advance(self, search: Search, loss: Loss) -> None:
        layout = Layout(search.images.shape[-1])
        search.move(loss, layout.allows, _MOVES.get(self.variant, "none"), layout.side // 16)
        search.descend(255 * self.step_size)
