"""Adversarial training: attacking part of each training batch with patches."""

import numpy as np
import torch
from torch import Tensor, nn

from certify.art.attacks.patch import Layout, PatchAttack
from certify.art.cnn import Cnn
from certify.art.recipe import Recipe, Variant
from certify.attacks.search import paste

_KEPT_PER_CLASS = 8


class PatchAdversary(nn.Module):
    """Attacks training images.

    Some searches continue from a patch that was found earlier for the same class, so a few steps
    per batch add up to a strong attack. This is a module so that checkpoints include those patches.
    """

    content: Tensor
    corners: Tensor

    def __init__(self, variant: Variant, recipe: Recipe, classes: int) -> None:
        super().__init__()
        self._attack = PatchAttack(variant, recipe.attack_steps, recipe.attack_step_size)
        self._carried, self._layout = recipe.attack_carried, Layout(recipe.side)
        kept = self._attack.starts(self._layout, classes * _KEPT_PER_CLASS, _generator())
        self.register_buffer("content", kept.content)
        self.register_buffer("corners", kept.corners)

    def forward(self, model: Cnn, images: Tensor, labels: Tensor) -> Tensor:
        """Return the images with the most harmful patches that were found."""
        rng = _generator()
        start = self._attack.starts(self._layout, len(images), rng)
        slots = labels * _KEPT_PER_CLASS + torch.randint_like(labels, _KEPT_PER_CLASS)
        carried = torch.rand(len(images)) < self._carried
        start.content[carried] = self.content[slots[carried]]
        if self._attack.variant != "random":
            start.corners[carried] = self.corners[slots[carried]]
        worst = self._attack.worst(model.eval().requires_grad_(False), images, labels, start, rng)
        model.train().requires_grad_(True)
        for slot, content, corners in zip(slots.tolist(), *worst, strict=True):
            self.content[slot], self.corners[slot] = content, corners
        return paste(images, *worst)


def _generator() -> np.random.Generator:
    """Seed a NumPy generator from torch's, which the training loop seeds at each step."""
    return np.random.default_rng(int(torch.randint(2**62, ())))
