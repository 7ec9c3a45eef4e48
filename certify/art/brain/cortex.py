"""The fixed pipeline that runs a program, from colour planes through maps to a descriptor."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from certify.art.brain.operators import OPERATORS, Maps, each
from certify.art.brain.pooling import Pooling, peaks, summary, texture
from certify.art.brain.program import CONSTANTS, Program, Tree, fold

_WORKING_SIDE = 112
_INTENSITY: Tree = ("Intensity",)
_OPPONENTS: tuple[Tree, ...] = (("RedGreen",), ("BlueYellow",))
_PYRAMID_LEVELS = 9
_CENTRES, _SURROUNDS = (2, 3, 4), (3, 4)
# Added to a map's peak before dividing by it, so that a faint map stays faint.
_SOFTENING = 2
_IMAGES_AT_ONCE = 8  # so that a tree's intermediate maps stay in the CPU's cache
_LARGEST = 1e6


class _Dimension(NamedTuple):
    """What the later stages need from one tree's visual maps."""

    conspicuity: Maps
    texture: Maps


class Cortex:
    """Runs programs on one set of images. Related programs share trees, so maps are cached."""

    def __init__(self, images: NDArray[np.uint8], programs_kept: int = 1) -> None:
        """`images` is (n, height, width, 3), RGB."""
        starts = range(0, len(images), _IMAGES_AT_ONCE)
        parts = [_planes(images[start : start + _IMAGES_AT_ONCE]) for start in starts]

        @lru_cache(4 * programs_kept + len(_OPPONENTS))
        def dimension(visual: Tree) -> _Dimension:
            pyramids = (_pyramid(one_map) for part in parts for one_map in run(visual, part))
            results = [(_conspicuity(pyramid), texture(pyramid)) for pyramid in pyramids]
            return _Dimension(*map(np.array, zip(*results, strict=True)))

        @lru_cache(4 * programs_kept)  # each map takes 2 MB for 600 images
        def mental_map(visual: Tree, mental: Tree) -> Maps:
            return run(mental, {"Map": dimension(visual).conspicuity})

        self._dimension, self._mental = dimension, mental_map

    def describe(self, program: Program, pooling: Pooling) -> Maps:
        """Return one descriptor per image.

        With `peaks`, it holds the largest values of each mental map. With `statistics`, it
        summarises the mental maps and the visual maps.
        """
        visuals = (*program.visual, _INTENSITY)
        maps = [
            np.sum([self._mental(visual, mental) for mental in program.mental], axis=0)
            for visual in visuals
        ]
        if pooling == "peaks":
            return np.hstack([peaks(mental) for mental in maps])
        textures = [self._dimension(visual).texture for visual in (*visuals, *_OPPONENTS)]
        return np.hstack([*map(each(summary), maps), *textures])


def run(tree: Tree, planes: Mapping[str, Maps]) -> Maps:
    """Evaluate a tree on the given planes. The result is finite, even if an operator overflows."""

    def terminal(name: str) -> Maps:
        if name in CONSTANTS:
            return np.full_like(next(iter(planes.values())), float(name))
        plane, _, derivatives = name.partition("_")
        maps = planes[plane]
        for axis in derivatives:
            maps = OPERATORS[f"d{axis}"].apply(maps)
        return maps

    with np.errstate(all="ignore"):
        maps = fold(tree, terminal, lambda name, *arguments: OPERATORS[name].apply(*arguments))
    return np.fmin(np.fmax(maps, -_LARGEST), _LARGEST)


def _planes(images: NDArray[np.uint8]) -> dict[str, Maps]:
    shrink = each(
        lambda image: cv2.resize(image, (_WORKING_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    )
    rgb: Any = shrink(images) / 255
    hsv: Any = each(lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2HSV))(rgb)
    red, green, blue, hue, saturation, value = (
        space[..., channel].copy() for space in (rgb, hsv) for channel in range(3)
    )
    ink = np.maximum(value, 1e-6)
    return {
        "R": red,
        "G": green,
        "B": blue,
        "C": (value - red) / ink,
        "M": (value - green) / ink,
        "Y": (value - blue) / ink,
        "K": 1 - value,
        "H": hue / 360,
        "S": saturation,
        "V": value,
        "RedGreen": red - green,
        "BlueYellow": blue - (red + green) / 2,
        "Intensity": (red + green + blue) / 3,
    }


def _pyramid(visual: Maps) -> list[Maps]:
    pyramid: list[Any] = [visual]
    for _ in range(_PYRAMID_LEVELS - 1):
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    return pyramid


def _conspicuity(pyramid: list[Maps]) -> Maps:
    total: Maps = np.zeros_like(pyramid[_CENTRES[0]])
    for centre in _CENTRES:
        for distance in _SURROUNDS:
            surround = cv2.resize(pyramid[centre + distance], pyramid[centre].shape)
            contrast = cv2.resize(cv2.absdiff(pyramid[centre], surround), total.shape)
            total += contrast / (contrast.max() + _SOFTENING)
    return total
