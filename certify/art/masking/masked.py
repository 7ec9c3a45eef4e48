"""Classifying one image under its masks."""

from collections.abc import Iterator, Sequence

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
_PIXELS_AT_ONCE = 128 * 32 * 32
_FEWEST_AT_ONCE = 12


def read_patch(text: str) -> Patch:
    """Parse `--patch` for a classifier."""
    with reading("--patch"):
        if (patch := parse_patch(text)).of_object:
            raise ValueError(
                "for a classifier, give the patch as a share of the image or in pixels"
            )
    return patch


class Masked:
    """An `Oracle` for one image. The masks depend on the image's size, never on its content."""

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
        self.masks = len(self._rects)

    def votes(self, pairs: Sequence[Pair]) -> Iterator[Vote]:
        """Yield the vote for each pair of masks. Votes are computed in batches, and cached."""
        at_once = max(_PIXELS_AT_ONCE // self.image[0].numel(), _FEWEST_AT_ONCE)
        for start in range(0, len(pairs), at_once):
            wanted = [frozenset(pair) for pair in pairs[start : start + at_once]]
            if new := [masks for masks in wanted if masks not in self._known]:
                self._known.update(
                    zip(new, _votes(self._model.scores(self._under(new))), strict=True)
                )
            yield from (self._known[masks] for masks in wanted)

    def _under(self, sets: Sequence[frozenset[int]]) -> Tensor:
        images = self.image.repeat(len(sets), 1, 1, 1)
        for image, masks in zip(images.numpy(), sets, strict=True):
            for x1, y1, x2, y2 in (self._rects[mask] for mask in masks):
                image[:, y1:y2, x1:x2] = GREY
        return images


def _votes(scores: Tensor) -> Iterator[Vote]:
    best, second = scores.topk(2).values.T
    firm = scores.isfinite().all(1) & (
        best - second > FIRM_LEAD * scores.abs().amax(1).clamp(min=1)
    )
    return map(Vote, scores.argmax(1).tolist(), firm.tolist())
