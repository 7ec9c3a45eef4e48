"""Timing one defended frame, in a few seconds even for a slow detector."""

from dataclasses import dataclass
from statistics import median
from time import perf_counter

import numpy as np

from certify.defense.kinds import Kinds
from certify.defense.output import merge
from certify.defense.passes import run_passes, view_passes, views_for, whole_pass
from certify.defense.settings import Defense
from detectors.boxes import area
from detectors.protocol import Detector, Pixels

_SECONDS_PER_TRIAL = 5
_FRAMES = 3


@dataclass(frozen=True)
class FrameTime:
    """The time of one defended frame, without a guard or a rescorer.

    Attributes:
        seconds: The time.
        width: The frame's width in pixels.
        height: The frame's height in pixels.
        views: The number of views of the frame.
        views_timed: If this is less than `views`, the time is an estimate.
    """

    seconds: float
    width: int
    height: int
    views: int
    views_timed: int


def time_frame(
    detector: Detector, image: Pixels, defense: Defense, seconds_per_pass: float
) -> FrameTime:
    """Time whole frames if they are quick, or else estimate the time from some of the views.

    Args:
        detector: A detector that has already run once.
        image: The frame.
        defense: A settled defence.
        seconds_per_pass: The rough time of one view, which decides how many are run.

    Returns:
        The median of three frames after a warm-up, or the estimate.
    """
    height, width = image.shape[:2]
    views, kinds = views_for(detector, width, height, defense), Kinds(defense, detector.names)
    affordable = max(int(_SECONDS_PER_TRIAL / seconds_per_pass), 2)
    if affordable >= len(views):
        times = []
        for _ in range(1 + _FRAMES):
            start = perf_counter()
            passes = run_passes(detector, image, defense)
            merge(passes.whole, passes.seen, defense, kinds)
            times.append(perf_counter() - start)
        return FrameTime(median(times[1:]), width, height, len(views), len(views))
    by_size = np.argsort(area(views.rects.astype(np.float64)))
    typical = np.array([group[len(group) // 2] for group in np.array_split(by_size, affordable)])
    view_passes(detector, image, views.take(typical), defense)  # a new shape is slow at first
    start = perf_counter()
    whole_pass(detector, image, defense)
    whole_done = perf_counter()
    view_passes(detector, image, views.take(typical), defense)
    seconds = whole_done - start + (perf_counter() - whole_done) * len(views) / affordable
    return FrameTime(seconds, width, height, len(views), affordable)
