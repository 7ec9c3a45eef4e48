"""A faster way to compute the many masked images that a certificate needs."""

import math
import re

import numpy as np
import torch
from torch import Tensor, nn

from certify.art.classifier import Classifier
from certify.art.cnn import Cnn
from certify.art.masking.masked import FIRM_LEAD, leads
from certify.errors import InputError
from detectors.runtimes.torch import fastest_runtime

# The networks that have no branch on their input, so that tracing records them completely.
_COMPILABLE = re.compile(r"resnet20|timm:resnet\d+(\..*)?")
_TOLERANCE = FIRM_LEAD / 10  # rounding differences are about a hundred times smaller
_FEWEST_PER_CORE = 12


def fastest_scorer(model: Classifier) -> Classifier:
    """Return a classifier that gives the same votes as `model`, compiled if it is a CPU ResNet."""
    if not isinstance(model, Cnn) or model.device.type != "cpu":
        return model
    return CompiledCnn(model) if _COMPILABLE.fullmatch(model.description.backbone) else model


class CompiledCnn:
    """A CNN that OpenVINO runs in fp32. The original network decides every close vote."""

    def __init__(self, model: Cnn) -> None:
        self.description, self.identity = model.description, model.identity
        self._model, self._checked = model, False
        side = model.description.side
        self._runtime = fastest_runtime(_Stacked(model).eval(), (side, side), "fp32", model.device)

    def scores(self, images: Tensor) -> Tensor:
        """Return the logits for uint8 images of shape (n, 3, side, side).

        Raises:
            InputError: If the first batch's scores are not those of the original network.
        """
        size = min(math.ceil(len(images) / 2), max(self._model.batch_size, _FEWEST_PER_CORE))
        stacks = (part.permute(0, 2, 3, 1).flatten(0, 1) for part in images.split(size))
        parts = self._runtime.map(
            ((stack.contiguous().numpy(), None) for stack in stacks),
            lambda outputs, _: outputs[0].copy(),
        )
        scores = torch.from_numpy(np.concatenate(parts))
        if not self._checked:
            self._check(scores, self._model.scores(images))
        if (close := leads(scores) <= 2 * FIRM_LEAD).any():
            scores[close] = self._model.scores(images[close])
        return scores

    def state_dict(self) -> dict[str, Tensor]:
        """Return the original network's tensors."""
        return self._model.state_dict()

    def _check(self, scores: Tensor, original: Tensor) -> None:
        allowed = _TOLERANCE * original.abs().amax(1, keepdim=True).clamp(min=1)
        if not ((scores - original).abs() <= allowed).all():
            raise InputError(
                "the model's scores are not finite, or differ between PyTorch and OpenVINO, so "
                "nothing can be certified"
            )
        self._checked = True


class _Stacked(nn.Module):
    """Takes a batch as one tall image, since the runtime gives each core one image at a time."""

    def __init__(self, model: Cnn) -> None:
        super().__init__()
        self._model = model

    def forward(self, stack: Tensor) -> Tensor:
        side = self._model.description.side
        return self._model.logits(stack.reshape(-1, side, side, 3).permute(0, 3, 1, 2))[None]
