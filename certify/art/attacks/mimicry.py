"""Class mimicry: turning noise into an image that a network assigns to a chosen class."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from certify.art.cnn import Cnn
from certify.art.margins import safe_from_trimming
from certify.progress import Progress, unwatched

_CONFIDENT = 0.99
_STEP = 0.05  # as a fraction of the range from black to white


def mimic(
    model: Cnn,
    target: int,
    like: Tensor | None,
    closeness: float,
    steps: int,
    seed: int,
    progress: Progress = unwatched,
) -> Tensor:
    """Minimise the cross-entropy for `target`, plus `closeness` times the distance from `like`."""
    side, generator = model.description.side, torch.Generator().manual_seed(seed)
    image = torch.rand(1, 3, side, side, generator=generator).requires_grad_()
    optimiser = torch.optim.Adam([image], _STEP)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps):
        progress(step, steps)
        loss = cross_entropy(model.logits(255 * image).cpu(), torch.tensor([target]))
        if like is not None:
            loss = loss + closeness * mse_loss(image[0], like / 255)
        elif (-loss).exp() > _CONFIDENT:
            break
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        image.data.clamp_(0, 1)
    result = 255 * image.detach()[0]
    return safe_from_trimming(result) if model.description.trim_margins else result
