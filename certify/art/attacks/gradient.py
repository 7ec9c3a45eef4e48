"""Attacks that change each pixel by at most `epsilon` grey levels."""

import numpy as np
import torch
from torch import Tensor

from certify.art.classifier import is_right, log_odds
from certify.art.cnn import Cnn


def fgsm(model: Cnn, images: Tensor, labels: Tensor, epsilon: int) -> Tensor:
    """The fast gradient sign method: one step of size `epsilon`."""
    return shifted(images, epsilon * gradient_signs(model, images, labels))


def pgd(
    model: Cnn, images: Tensor, labels: Tensor, epsilon: int, steps: int, rng: np.random.Generator
) -> Tensor:
    """Projected gradient descent from a random start. Where it fails, FGSM is tried instead."""
    change = torch.from_numpy(rng.uniform(-epsilon, epsilon, images.shape)).float()
    for _ in range(steps):
        change += (
            2.5
            * epsilon
            / steps
            * gradient_signs(model, shifted(images, change), labels, quick=True)
        )
        change.clamp_(-epsilon, epsilon)
    attacked = shifted(images, change)
    if (unfooled := is_right(model, attacked, labels)).any():
        attacked[unfooled] = fgsm(model, images[unfooled], labels[unfooled], epsilon)
    return attacked


def noise(images: Tensor, epsilon: int, rng: np.random.Generator) -> Tensor:
    """Change each pixel by `epsilon`, as FGSM does, but with random signs."""
    signs = torch.from_numpy(rng.integers(2, size=images.shape, dtype=np.int16)) * 2 - 1
    return shifted(images, epsilon * signs)


def gradient_signs(model: Cnn, images: Tensor, labels: Tensor, quick: bool = False) -> Tensor:
    """Return the sign of the cross-entropy's gradient.

    `quick` uses lower precision. That may flip the sign of small gradients, which PGD tolerates.
    """
    signs = []
    for part, own in zip(
        images.split(model.batch_size), labels.split(model.batch_size), strict=True
    ):
        pixels = part.float().requires_grad_()
        loss = -log_odds((model if quick else model.logits)(pixels).cpu(), own).sum()
        signs.append(torch.autograd.grad(loss, pixels)[0].sign())
    return torch.cat(signs)


def shifted(images: Tensor, change: Tensor) -> Tensor:
    """Add `change` and round to 8 bits, so that the attacked image could be saved as it is."""
    return (images + change.float()).round().clamp(0, 255).byte()
