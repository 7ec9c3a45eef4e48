"""Data augmentation for batches of shape (n, 3, side, side), with values from 0 to 255."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from certify.art.masking.masks import GREY
from certify.art.recipe import Recipe


def augmented(images: Tensor, recipe: Recipe) -> Tensor:
    """Apply the recipe's random shifts, flips and contrast changes."""
    count, side, reach = len(images), recipe.side, round(recipe.shift * recipe.side)
    padded = pad(images.float(), (reach,) * 4, mode="replicate")
    offsets = torch.randint(2 * reach + 1, (count, 2)).tolist()
    images = torch.stack(
        [
            image[:, y : y + side, x : x + side]
            for image, (x, y) in zip(padded, offsets, strict=True)
        ]
    )
    if recipe.flip:
        images = torch.where(torch.rand(count, 1, 1, 1) < 0.5, images.flip(3), images)
    gain = 1 + recipe.contrast * (2 * torch.rand(count, 1, 1, 1) - 1)
    mean = images.mean((1, 2, 3), keepdim=True)
    return (mean + gain * (images - mean)).clamp(0, 255)


def occluded(images: Tensor) -> Tensor:
    """Cover each image with two grey squares, of the sizes that sliding-mask defences use."""
    side = images.shape[-1]
    for _ in range(2):
        size = torch.randint(side // 5, side // 2 + 1, (len(images), 1, 1))
        corner = (torch.rand(len(images), 2, 1) * (side - size + 1)).long()
        rows, columns = (
            (torch.arange(side) >= corner) & (torch.arange(side) < corner + size)
        ).unbind(1)
        images = images.masked_fill((rows[:, :, None] & columns[:, None])[:, None], GREY)
    return images
