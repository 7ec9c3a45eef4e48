"""What attacks and defences need of a classifier."""

from typing import Annotated, Literal, Protocol

import torch
from pydantic import Field
from torch import Tensor

from certify.art.task import Task
from certify.settings import Settings

Side = Annotated[int, Field(ge=16, le=1024)]


class Description(Settings):
    """The part of a model file's header that every kind has."""

    format: Literal[1]
    task: Task
    side: Side


class Classifier(Protocol):
    @property
    def description(self) -> Description: ...

    def scores(self, images: Tensor) -> Tensor:
        """(n, classes) on the CPU, of (n, 3, side, side) uint8. The highest is the answer."""

    def state_dict(self) -> dict[str, Tensor]: ...


def margins(scores: Tensor, labels: Tensor) -> Tensor:
    """How far each label's score is above the best of the others."""
    others = scores.scatter(1, labels[:, None], -torch.inf).amax(1)
    return scores.gather(1, labels[:, None])[:, 0] - others


def log_odds(scores: Tensor, labels: Tensor) -> Tensor:
    """It falls as cross-entropy rises, with the same gradient signs, but never rounds to zero."""
    own = labels.to(scores.device)[:, None]
    return scores.gather(1, own)[:, 0] - scores.scatter(1, own, -torch.inf).logsumexp(1)


def is_right(model: Classifier, images: Tensor, labels: Tensor) -> Tensor:
    return model.scores(images).argmax(1) == labels
