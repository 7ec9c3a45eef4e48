"""A faster way to classify the many masked images that a certificate needs."""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from certify.art.classifier import Classifier
from certify.art.cnn import Cnn
from certify.art.masking.feature_maps import FeatureMaps, new_tables
from certify.art.masking.kernels import LARGEST_VALUE, Kernel
from certify.art.masking.layers import PLAIN_RESNET, Values, map_shapes, resnet_layers
from certify.art.masking.masked import FIRM_LEAD, LARGEST_GROWTH, Masked, leads
from certify.art.masking.masks import GREY
from certify.errors import InputError
from certify.proof.threat import Patch
from detectors.boxes import Ints
from detectors.protocol import Pixels

_TOLERANCE = FIRM_LEAD / 10  # rounding differences are about ten times smaller
# The maps under every single mask stay in memory, so they must not be too many or too large.
_MOST_VALUES_KEPT = 2**29
_VALUES_IN_FIRST_BATCH = 16_000_000
_LARGEST_FIRST_BATCH = 32


class Oracles(NamedTuple):
    """A function from an image to its oracle, and the number of images to work on at once."""

    for_image: Callable[[Pixels], Masked]
    at_once: int = 1


def fastest_oracles(model: Classifier, patch: Patch, masks: int) -> Oracles:
    """Return oracles that vote as `Masked` does. They are compiled for a ResNet on a CPU."""
    if (
        isinstance(model, Cnn)
        and model.device.type == "cpu"
        and PLAIN_RESNET.fullmatch(model.description.backbone)
        and _has_moderate_weights(model)
        and (resnet := CompiledResNet(model, masks**2)).at_once
    ):
        compiled = partial(CompiledMasked, resnet, patch=patch, masks_per_axis=masks)
        return Oracles(compiled, resnet.at_once)
    return Oracles(partial(Masked, model, patch=patch, masks_per_axis=masks))


def _has_moderate_weights(model: Cnn) -> bool:
    """Whether all weights are within `LARGEST_VALUE`, with the norms folded in and without."""
    stored = [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
    layers, _ = resnet_layers(model.network)
    folded = [each for layer in layers for each in (layer.weight, layer.bias) if each is not None]
    return all(abs(values).max() <= LARGEST_VALUE for values in (*stored, *folded))


class CompiledResNet:
    """A ResNet's compiled layers, for images with up to `masks` masks.

    Attributes:
        first_batch: The number of masked images to start with.
        at_once: How many images the cores and the memory allow at once. It may be 0.
    """

    def __init__(self, model: Cnn, masks: int) -> None:
        layers, self._head = resnet_layers(model.network)
        shapes = map_shapes(layers, model.description.side)
        values = sum(side**2 * channels for side, channels in shapes)
        self.model, self._sides = model, [side for side, _ in shapes[1:]]
        self.first_batch = min(max(_VALUES_IN_FIRST_BATCH // values, 1), _LARGEST_FIRST_BATCH)
        self._maps_kept = 1 + masks + LARGEST_GROWTH * self.first_batch
        self.at_once = min(_MOST_VALUES_KEPT // (values * self._maps_kept), torch.get_num_threads())
        self._kernels = [
            Kernel(layer, shapes[layer.source][1], self.at_once) for layer in layers if self.at_once
        ]
        self._spare: SimpleQueue[list[Values]] = SimpleQueue()

    def feature_maps(self, image: Tensor, rects: Ints) -> FeatureMaps:
        """Start on an image of shape (3, side, side), with masks given as `x1 y1 x2 y2`."""
        pixels, grey = (
            self.model.normalised(each).permute(1, 2, 0).numpy()
            for each in (image, torch.full((3, 1, 1), GREY))
        )
        try:
            tables = self._spare.get_nowait()
        except Empty:
            tables = new_tables(self._kernels, self._sides, self._maps_kept)
        maps = FeatureMaps(self._kernels, tables, pixels, grey.ravel(), rects)
        # Fresh memory is slow to write to, so a later image takes these tables over.
        weakref.finalize(maps, self._spare.put, tables)
        return maps

    @torch.no_grad()
    def logits(self, means: Values) -> Tensor:
        """Return the logits for the means of the last feature map."""
        logits: Tensor = self._head(torch.from_numpy(means))
        return logits


class CompiledMasked(Masked):
    """An oracle whose masked images share their work. The original network decides close votes.

    `votes` raises InputError if a sample of the scores is not that of the original network.
    """

    def __init__(
        self, resnet: CompiledResNet, pixels: Pixels, patch: Patch, masks_per_axis: int
    ) -> None:
        super().__init__(resnet.model, pixels, patch, masks_per_axis)
        self._resnet, self._first_batch = resnet, resnet.first_batch
        self._maps = resnet.feature_maps(self.image, np.array(self._rects))
        self._checked_sizes: set[int] = set()

    def _scores(self, sets: Sequence[frozenset[int]]) -> Tensor:
        pairs = np.array([(min(masks), max(masks)) for masks in sets])
        means = self._maps.alone[pairs[:, 0]]
        if (two := pairs[:, 0] != pairs[:, 1]).any():
            means[two] = self._maps.paired(pairs[two])
        scores = self._resnet.logits(means)
        for masks, row in zip(sets, scores, strict=True):
            if len(masks) not in self._checked_sizes:
                _check(row, super()._scores([masks])[0])
                self._checked_sizes.add(len(masks))
        if close := (leads(scores) <= 2 * FIRM_LEAD).nonzero()[:, 0].tolist():
            scores[close] = super()._scores([sets[row] for row in close])
        return scores


def _check(scores: Tensor, original: Tensor) -> None:
    allowed = _TOLERANCE * original.abs().max().clamp(min=1)
    if not (original.isfinite() & ((scores - original).abs() <= allowed)).all():
        raise InputError(
            "the model's scores are not finite, or differ between PyTorch and OpenVINO, so "
            "nothing can be certified"
        )
