"""Changes of at most `epsilon` grey levels to every pixel: from gradients, or at random."""

import numpy as np
import torch
from torch import Tensor

from certify.art.classifier import is_right, log_odds
from certify.art.cnn import Cnn


def fgsm(model: Cnn, images: Tensor, labels: Tensor, epsilon: int) -> Tensor:
    return shifted(images, epsilon * uphill(model, images, labels))


def pgd(
    model: Cnn, images: Tensor, labels: Tensor, epsilon: int, steps: int, rng: np.random.Generator
) -> Tensor:
    """From a random start. An image that ends up right gets FGSM's change instead."""
    change = torch.from_numpy(rng.uniform(-epsilon, epsilon, images.shape)).float()
    for _ in range(steps):
        change += 2.5 * epsilon / steps * uphill(model, shifted(images, change), labels, quick=True)
        change.clamp_(-epsilon, epsilon)
    attacked = shifted(images, change)
    if (standing := is_right(model, attacked, labels)).any():
        attacked[standing] = fgsm(model, images[standing], labels[standing], epsilon)
    return attacked


def noise(images: Tensor, epsilon: int, rng: np.random.Generator) -> Tensor:
    """As large as FGSM's change, with random signs."""
    signs = torch.from_numpy(rng.integers(2, size=images.shape, dtype=np.int16)) * 2 - 1
    return shifted(images, epsilon * signs)


def uphill(model: Cnn, images: Tensor, labels: Tensor, quick: bool = False) -> Tensor:
    """The sign of the cross-entropy's gradient. `quick` may flip small ones, which PGD survives."""
    signs = []
    for part, own in zip(
        images.split(model.images_a_pass), labels.split(model.images_a_pass), strict=True
    ):
        pixels = part.float().requires_grad_()
        loss = -log_odds((model if quick else model.logits)(pixels).cpu(), own).sum()
        signs.append(torch.autograd.grad(loss, pixels)[0].sign())
    return torch.cat(signs)


def shifted(images: Tensor, change: Tensor) -> Tensor:
    """Still 8-bit, so an attacked image is one that could be saved."""
    return (images + change.float()).round().clamp(0, 255).byte()
