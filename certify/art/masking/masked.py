"""Classifying one image under its masks."""

from collections.abc import Iterable, Iterator, Sequence

from torch import Tensor

from certify.art.classifier import Classifier
from certify.art.masking.defences import Pair, Vote
from certify.art.masking.masks import GREY, covering_masks
from certify.art.pixels import reach_after_resize, squared
from certify.files import reading
from certify.proof.threat import Patch, parse_patch
from detectors.protocol import Pixels

# Relative to the largest score, or to 1. A different batch changes an fp32 score by about 1e-6.
FIRM_LEAD = 1e-3
_PIXELS_IN_FIRST_BATCH = 16 * 32 * 32
_FEWEST_AT_ONCE = 6
LARGEST_GROWTH = 8


def read_patch(text: str) -> Patch:
    """Parse `--patch` for a classifier."""
    with reading("--patch"):
        if (patch := parse_patch(text)).of_object:
            raise ValueError(
                "for a classifier, give the patch as a share of the image or in pixels"
            )
    return patch


class Masked:
    """An `Oracle` for one image. The masks depend on the image's size, never on its content.

    White margins are kept, whatever the model does without a defence. A patch could move the crop,
    and so change the pixels outside the mask that hides it.
    """

    def __init__(
        self, model: Classifier, pixels: Pixels, patch: Patch, masks_per_axis: int
    ) -> None:
        side, (height, width) = model.description.side, pixels.shape[:2]
        patch_width, patch_height = patch.size((width, height))
        # The patch is in the original image, and resizing spreads it to neighbouring pixels.
        reach = (
            reach_after_resize(patch_width, width, side),
            reach_after_resize(patch_height, height, side),
        )
        self._rects = covering_masks(side, reach, masks_per_axis).tolist()
        self._model, self.image = model, squared(pixels, side)
        self._known: dict[frozenset[int], Vote] = {}
        self._first_batch = max(_PIXELS_IN_FIRST_BATCH // side**2, _FEWEST_AT_ONCE)
        self.masks = len(self._rects)

    def votes(self, pairs: Sequence[Pair]) -> Iterator[Vote]:
        """Yield the vote for each pair of masks. Votes are computed in batches, and cached."""
        first, start = self._first_batch, 0
        while start < len(pairs):
            # Batches grow, because a caller that stops at a wrong vote usually stops early.
            at_once = min(first + start, LARGEST_GROWTH * first)
            wanted = [frozenset(pair) for pair in pairs[start : start + at_once]]
            start += at_once
            if new := [masks for masks in wanted if masks not in self._known]:
                self._known.update(zip(new, _votes(self._scores(new)), strict=True))
            yield from (self._known[masks] for masks in wanted)

    def under(self, sets: Sequence[Iterable[int]]) -> Tensor:
        """Return a copy of the image for each set of masks, with those masks drawn on it."""
        images = self.image.repeat(len(sets), 1, 1, 1)
        for image, masks in zip(images.numpy(), sets, strict=True):
            for x1, y1, x2, y2 in (self._rects[mask] for mask in masks):
                image[:, y1:y2, x1:x2] = GREY
        return images

    def _scores(self, sets: Sequence[frozenset[int]]) -> Tensor:
        return self._model.scores(self.under(sets))


def leads(scores: Tensor) -> Tensor:
    """Return each row's lead in the unit of `FIRM_LEAD`, or 0 if a score is not finite."""
    best, second = scores.topk(2).values.T
    relative: Tensor = (best - second) / scores.abs().amax(1).clamp(min=1)
    return relative.where(scores.isfinite().all(1), 0)


def _votes(scores: Tensor) -> Iterator[Vote]:
    lead, (best, second) = leads(scores), scores.topk(2).values.T
    return map(
        Vote, scores.argmax(1).tolist(), (lead > FIRM_LEAD).tolist(), (best - second).tolist()
    )
