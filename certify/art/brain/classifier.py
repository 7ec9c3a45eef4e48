"""An evolved program and its SVM as a classifier."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from certify.art.brain.cortex import Cortex
from certify.art.brain.operators import Maps
from certify.art.brain.pooling import Pooling
from certify.art.brain.program import Program
from certify.art.brain.svm import Svm
from certify.art.classifier import Description
from certify.art.identity import Identity

_IMAGES_AT_ONCE = 32


class BrainDescription(Description):
    """The header of a Brain Programming model's file."""

    kind: Literal["brain"] = "brain"
    program: Program
    pooling: Pooling = "peaks"  # format 1 has no such key
    fitness: float  # the best of many tries on the same images, so it is too optimistic


class Brain:
    """Brain Programming, as an implementation of `Classifier`."""

    identity: Identity | None = None

    def __init__(self, description: BrainDescription, tensors: Mapping[str, Tensor]) -> None:
        self.description, self._tensors = description, dict(tensors)
        self._svm = Svm(**{name: tensor.numpy() for name, tensor in tensors.items()})
        trial = self.scores(torch.zeros(1, 3, description.side, description.side).byte())
        if trial.shape != (1, len(description.task.classes)):
            raise ValueError("its SVM does not fit its classes")

    def scores(self, images: Tensor) -> Tensor:
        """Return the SVM's score for each class."""
        descriptors = describe(self.description.program, self.description.pooling, images)
        return torch.from_numpy(self._svm.scores(descriptors))

    def state_dict(self) -> dict[str, Tensor]:
        """Return the SVM's parameters."""
        return self._tensors


def describe(program: Program, pooling: Pooling, images: Tensor) -> Maps:
    """Return the program's descriptor of each image."""
    parts = images.permute(0, 2, 3, 1).split(_IMAGES_AT_ONCE)
    return np.concatenate(
        [Cortex(part.contiguous().numpy()).describe(program, pooling) for part in parts]
    )
