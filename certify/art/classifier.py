"""The interface that attacks and defences use to query a classifier."""

from typing import Annotated, Literal, Protocol

import torch
from pydantic import Field
from torch import Tensor

from certify.art.identity import Identity
from certify.art.pixels import Framing
from certify.art.task import Task
from certify.settings import Settings

Side = Annotated[int, Field(ge=16, le=1024)]


class Description(Settings):
    """The fields that every classifier file has in its header."""

    format: Literal[1, 2]
    task: Task
    side: Side
    trim_margins: bool = False  # format 1 has no such key, and its models never trim

    @property
    def framing(self) -> Framing:
        """How an image becomes this model's input, when no defence is used."""
        return Framing(self.side, self.trim_margins)


class Classifier(Protocol):
    """A trained CNN or Brain Programming model."""

    identity: Identity | None  # of the file that it was loaded from

    @property
    def description(self) -> Description:
        """The model's task and input size."""

    def scores(self, images: Tensor) -> Tensor:
        """Return (n, classes) scores on the CPU, for uint8 images of (n, 3, side, side)."""

    def state_dict(self) -> dict[str, Tensor]:
        """Return the tensors to save in the model's file."""


def margins(scores: Tensor, labels: Tensor) -> Tensor:
    """Return how far each label's score is above the best score of any other class."""
    others = scores.scatter(1, labels[:, None], -torch.inf).amax(1)
    return scores.gather(1, labels[:, None])[:, 0] - others


def log_odds(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the log odds of each label.

    Lowering them raises the cross-entropy. Unlike its gradient, theirs never rounds to zero.
    """
    own = labels.to(scores.device)[:, None]
    return scores.gather(1, own)[:, 0] - scores.scatter(1, own, -torch.inf).logsumexp(1)


def is_right(model: Classifier, images: Tensor, labels: Tensor) -> Tensor:
    """Return which images the model classifies correctly."""
    return model.scores(images).argmax(1) == labels
