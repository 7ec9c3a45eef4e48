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
_FOOLED = 0.1  # a margin, since the search computes in less precision than the verdict
_MAP_POSITIONS = 9  # along each axis


class Placed(NamedTuple):
    """One patch for each image."""

    content: Tensor  # (n, 1, 3, side, side)
    corners: Tensor  # (n, 1, 2)


@dataclass(frozen=True)
class Layout:
    """The paper's sizes at 32 px, and in proportion at any other."""

    side: int

    @property
    def patch(self) -> int:
        return self.side // 4

    def allows(self, corners: Tensor) -> Tensor:
        """Inside the image, and clear of its centre, which a person needs to tell the class."""
        first = round(self.side * 11 / 32)
        inside = ((corners >= 0) & (corners <= self.side - self.patch)).all(1)
        return inside & ((corners + self.patch <= first) | (corners >= self.side - first)).any(1)

    @cached_property
    def corners(self) -> Tensor:
        every = torch.cartesian_prod(torch.arange(self.side), torch.arange(self.side))
        return every[self.allows(every)]


@dataclass(frozen=True)
class PatchAttack:
    variant: Variant
    steps: int
    step_size: float  # of the range from black to white
    restarts: int = 1

    def __call__(self, model: Cnn, images: Tensor, labels: Tensor, rng: Generator) -> Tensor:
        """Each image with a patch that fools the model, if one was found."""
        result, left, layout = images.clone(), self.restarts, Layout(images.shape[-1])
        standing = is_right(model, images, labels).nonzero()[:, 0]
        while left and len(standing):
            # As images fall, their places in the batch go to further restarts of the rest.
            together = min(max(model.images_a_pass // len(standing), 1), left)
            for rows in standing.repeat(together).split(model.images_a_pass):
                start = self.starts(layout, len(rows), rng)
                patched = self._fooling(model, images[rows], labels[rows], start, rng)
                for index in (~is_right(model, patched, labels[rows])).nonzero()[:, 0]:
                    result[rows[index]] = patched[index]
                    standing = standing[standing != rows[index]]
            left -= together
        return result

    def successes(
        self, model: Cnn, images: Tensor, labels: Tensor, rng: Generator, progress: Progress
    ) -> Tensor:
        """On a grid, how many images a patch that is held there fools. NaN where none may lie."""
        layout, still = Layout(images.shape[-1]), replace(self, variant="random")
        along = torch.linspace(0, layout.side - layout.patch, _MAP_POSITIONS).round().long()
        grid = torch.cartesian_prod(along, along).flip(1)
        counts = torch.where(layout.allows(grid), 0.0, torch.nan)
        trials = torch.cartesian_prod(
            layout.allows(grid).nonzero()[:, 0], torch.arange(len(images))
        )
        batches = trials.split(model.images_a_pass) if len(images) else ()
        for done, (cells, rows) in enumerate(batch.T for batch in batches):
            progress(done, len(batches))
            start = self.starts(layout, len(rows), rng)._replace(corners=grid[cells, None])
            patched = still._fooling(model, images[rows], labels[rows], start, rng)
            counts.index_add_(0, cells, (~is_right(model, patched, labels[rows])).float())
        return counts.reshape(_MAP_POSITIONS, _MAP_POSITIONS)

    def starts(self, layout: Layout, count: int, rng: Generator) -> Placed:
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
        """Each image's best iterate. An image is dropped once a wrong class leads by `enough`."""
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
            fallen = margins(scores.detach(), labels[rows]) < -enough
            better = fallen | (values < lowest[rows])
            best.content[rows[better]], best.corners[rows[better]] = (
                search.content[better],
                search.corners[better],
            )
            lowest[rows[better]] = values[better]
            if not steps_left or fallen.all():
                break
            rows = rows[~fallen]
            search.keep(~fallen)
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
