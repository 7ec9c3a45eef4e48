"""The training loop. It saves checkpoints, and resuming gives the same result as not stopping."""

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
class Schedule:
    """The length, batch size, learning rate and random seed of a training."""

    images: int
    batch_size: int
    epochs: int
    learning_rate: Callable[[float], float]  # given the fraction of the training that is done
    seed: int


def one_cycle(done: float) -> float:
    """Return a fraction of the peak learning rate. It rises for a fifth, then falls to zero."""
    return min(done / 0.2, (1 - done) / 0.8)


def fit(
    network: torch.nn.Module,
    optimiser: torch.optim.Optimizer,
    loss: Callable[[list[int], float], torch.Tensor],
    schedule: Schedule,
    checkpoint: Path,
    progress: Progress,
) -> None:
    """Train a network, resuming from `checkpoint` if that file exists.

    Args:
        network: The module to train. Its whole state is saved in the checkpoints.
        optimiser: Its first parameter group gets the schedule's learning rate.
        loss: Takes the indices of a batch's images and the fraction of the training that is done.
            It must take all its random numbers from torch, which is seeded at each step.
        schedule: The number of images and epochs, the batch size and the learning rate.
        checkpoint: The file that is written every minute, and after the last step.
        progress: Called with the number of finished steps and the total.
    """
    batches = math.ceil(schedule.images / schedule.batch_size)
    first, steps, saved = 0, schedule.epochs * batches, monotonic()
    if checkpoint.exists():
        with blaming(str(checkpoint)):
            first, state, moments = torch.load(checkpoint, map_location="cpu", weights_only=True)
            network.load_state_dict(state)
            optimiser.load_state_dict(moments)
    network.train()
    for step in range(first, steps):
        progress(step, steps)
        torch.manual_seed(schedule.seed * steps + step)
        epoch, batch = divmod(step, batches)
        order = np.random.default_rng([schedule.seed, epoch]).permutation(schedule.images)
        done = (step + 0.5) / steps
        optimiser.param_groups[0]["lr"] = schedule.learning_rate(done)
        optimiser.zero_grad()
        torch.autograd.backward(loss(order[batch::batches].tolist(), done))
        optimiser.step()
        if monotonic() - saved > SECONDS_BETWEEN_CHECKPOINTS or step + 1 == steps:
            content = io.BytesIO()
            torch.save((step + 1, network.state_dict(), optimiser.state_dict()), content)
            write_whole(checkpoint, content.getvalue())
            saved = monotonic()
