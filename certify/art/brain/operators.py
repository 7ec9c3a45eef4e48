"""The image operators that programs are made of. Each maps (n, height, width) float32 arrays.

No image's result depends on another's, which the sliding-mask certificates rely on.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Maps = NDArray[np.float32]

_TINY = 1e-3
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_LONE_POINT = np.array([[0, -1, 0], [-1, 1, -1], [0, -1, 0]])
_SLOPE = np.array([[-0.5, 0, 0.5]], np.float32)


class Operator(NamedTuple):
    """An image operator, with its number of arguments."""

    arity: int
    apply: Callable[..., Any]
    formula: str = ""  # a template for printing, instead of `name(arguments)`


def each(function: Callable[[Any], Any]) -> Callable[[Any], Maps]:
    """Turn a function of one image into a function of a batch."""
    return lambda maps: np.array([function(image) for image in maps], np.float32)


def _binary(image: Maps) -> NDArray[np.uint8]:
    return (image > cv2.mean(image)[0]).view(np.uint8)


def _skeleton(image: Maps) -> Any:
    depth = cv2.distanceTransform(_binary(image), cv2.DIST_L1, 3, dstType=cv2.CV_8U)
    return (depth > 0) & (depth >= cv2.dilate(depth, _CROSS))


def _perimeter(image: Maps) -> Any:
    inside = _binary(image)
    return inside > cv2.erode(inside, _CROSS)


def _morphology(operation: int) -> Operator:
    return Operator(1, each(lambda image: cv2.morphologyEx(image, operation, _DISC)))


OPERATORS = {
    "add": Operator(2, np.add, "({} + {})"),
    "sub": Operator(2, np.subtract, "({} - {})"),
    "mul": Operator(2, np.multiply, "({} * {})"),
    "div": Operator(2, lambda a, b: a / (b + np.copysign(np.float32(_TINY), b)), "({} / {})"),
    "abssum": Operator(2, lambda a, b: np.abs(a + b), "abs({} + {})"),
    "absdiff": Operator(2, lambda a, b: np.abs(a - b), "abs({} - {})"),
    "min": Operator(2, np.minimum),
    "max": Operator(2, np.maximum),
    "abs": Operator(1, np.abs),
    "log": Operator(1, lambda a: np.log(np.abs(a) + _TINY)),
    "exp": Operator(1, lambda a: np.exp(np.clip(a, -10, 10))),
    "square": Operator(1, np.square),
    "root": Operator(1, lambda a: np.sqrt(np.abs(a))),
    "complement": Operator(1, lambda a: 1 - a, "(1 - {})"),
    "round": Operator(1, np.rint),
    "floor": Operator(1, np.floor),
    "ceil": Operator(1, np.ceil),
    "threshold": Operator(1, each(_binary)),
    "blur1": Operator(1, each(lambda image: cv2.GaussianBlur(image, (5, 5), 1))),
    "blur2": Operator(1, each(lambda image: cv2.GaussianBlur(image, (9, 9), 2))),
    "dx": Operator(1, each(lambda image: cv2.filter2D(image, -1, _SLOPE))),
    "dy": Operator(1, each(lambda image: cv2.filter2D(image, -1, _SLOPE.T))),
    "dilate": _morphology(cv2.MORPH_DILATE),
    "erode": _morphology(cv2.MORPH_ERODE),
    "open": _morphology(cv2.MORPH_OPEN),
    "close": _morphology(cv2.MORPH_CLOSE),
    "tophat": _morphology(cv2.MORPH_TOPHAT),
    "bottomhat": _morphology(cv2.MORPH_BLACKHAT),
    "hitmiss": Operator(
        1, each(lambda a: cv2.morphologyEx(_binary(a), cv2.MORPH_HITMISS, _LONE_POINT))
    ),
    "skeleton": Operator(1, each(_skeleton)),
    "perimeter": Operator(1, each(_perimeter)),
}
