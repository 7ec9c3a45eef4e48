"""The one training loop. It keeps checkpoints, and a resumed training equals an unbroken one."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import numpy as np
import torch

from certify.files import write_whole
from certify.progress import Progress
from detectors.errors import blaming

SECONDS_BETWEEN_CHECKPOINTS = 60


@dataclass(frozen=True)
class Course:
    images: int
    images_a_step: int
    epochs: int
    learning_rate: Callable[[float], float]  # at a share of the whole training
    seed: int


def one_cycle(done: float) -> float:
    """The share of the peak learning rate: up for the first fifth, then down to nothing."""
    return min(done / 0.2, (1 - done) / 0.8)


def fit(
    network: torch.nn.Module,
    optimiser: torch.optim.Optimizer,
    loss: Callable[[list[int], float], torch.Tensor],
    course: Course,
    checkpoint: Path,
    progress: Progress,
) -> None:
    """`loss` takes a step's images and the share done. It draws at random only through torch."""
    batches = math.ceil(course.images / course.images_a_step)
    first, steps, saved = 0, course.epochs * batches, monotonic()
    if checkpoint.exists():
        with blaming(str(checkpoint)):
            first, state, moments = torch.load(checkpoint, map_location="cpu", weights_only=True)
            network.load_state_dict(state)
            optimiser.load_state_dict(moments)
    network.train()
    for step in range(first, steps):
        progress(step, steps)
        torch.manual_seed(course.seed * steps + step)
        epoch, batch = divmod(step, batches)
        order = np.random.default_rng([course.seed, epoch]).permutation(course.images)
        done = (step + 0.5) / steps
        optimiser.param_groups[0]["lr"] = course.learning_rate(done)
        optimiser.zero_grad()
        torch.autograd.backward(loss(order[batch::batches].tolist(), done))
        optimiser.step()
        if monotonic() - saved > SECONDS_BETWEEN_CHECKPOINTS or step + 1 == steps:
            content = io.BytesIO()
            torch.save((step + 1, network.state_dict(), optimiser.state_dict()), content)
            write_whole(checkpoint, content.getvalue())
            saved = monotonic()
