"""Which images are independent of each other."""

from collections.abc import Hashable, Sequence

import numpy as np

from detectors.boxes import Ints


def independent_samples(*links: Sequence[Hashable | None]) -> Ints:
    """Number the groups of images that must be resampled together.

    Args:
        links: Each has one value per image, such as its hash or its clip. Two images that share a
            value other than None belong to one group.

    Returns:
        The group of each image. Groups are numbered from 0, in the order of their first images.
    """
    parent = list(range(len(links[0])))

    def root(image: int) -> int:
        while parent[image] != image:
            parent[image] = image = parent[parent[image]]
        return image

    for values in links:
        first: dict[Hashable, int] = {}
        for image, value in enumerate(values):
            if value is not None:
                low, high = sorted((root(image), root(first.setdefault(value, image))))
                parent[high] = low
    return np.unique([root(image) for image in range(len(parent))], return_inverse=True)[1]
