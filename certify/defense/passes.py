"""Running the detector on the whole image and on each view."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes, Views, plan_views
from detectors.detections import Detections
from detectors.protocol import Crop, Detector, Pixels

# Bounds the work that an attacked view can cause. The cap is within one view, so it is safe.
MAX_BOXES_A_VIEW = 300
VIEW_FLOOR = 0.1


@dataclass(frozen=True)
class Floors:
    """Boxes are kept above these scores, so that other thresholds need no new passes."""

    whole: float
    view: float

    @staticmethod
    def under(defense: Defense) -> "Floors":
        """Return floors that are no higher than any of the defence's thresholds."""
        return Floors(
            min(0.001, defense.base_threshold),  # AP needs the long tail
            min(VIEW_FLOOR, defense.inner_threshold, defense.edge_threshold),
        )


@dataclass(frozen=True, eq=False)
class Passes:
    """The boxes of the whole image and of its views, and the time that each took."""

    whole: Detections
    seen: ViewBoxes
    whole_seconds: float = 0
    view_seconds: float = 0


def run_passes(detector: Detector, image: Pixels, defense: Defense) -> Passes:
    """Run the detector on an image and its views. Certification and deployment both use this."""
    views, start = views_for(detector, image.shape[1], image.shape[0], defense), perf_counter()

    def timed_whole() -> tuple[Detections, float]:
        return whole_pass(detector, image, defense), perf_counter() - start

    if detector.uses_a_core_a_crop:
        with ThreadPoolExecutor(1) as beside:
            running = beside.submit(timed_whole)
            seen = view_passes(detector, image, views, defense)
        whole, whole_seconds = running.result()
    else:
        whole, whole_seconds = timed_whole()
        seen = view_passes(detector, image, views, defense)
    return Passes(whole, seen, whole_seconds, perf_counter() - start - whole_seconds)


def views_for(detector: Detector, width: int, height: int, defense: Defense) -> Views:
    """Return the views that the defence gives this detector, for an image of this size."""
    assert defense.depth is not None, "settle the defence before running it"
    return plan_views(width, height, defense, detector.grid(width, height))


def whole_pass(detector: Detector, image: Pixels, defense: Defense) -> Detections:
    """Return the valid boxes of the whole image, down to the floor."""
    floor = Floors.under(defense).whole
    (found,) = detector.detect([Crop.whole(image)], floor)
    return clean_whole(found, image.shape[1], image.shape[0], defense)


def view_passes(detector: Detector, image: Pixels, views: Views, defense: Defense) -> ViewBoxes:
    """Return the best valid boxes of each view, down to the floor."""
    floor = Floors.under(defense).view
    # Large views first, so that cores finish together, and those of one shape in a row.
    widths, heights = (views.rects[:, 2:] - views.rects[:, :2]).T
    order = np.lexsort((widths, -widths * heights))
    ran = detector.detect(views.take(order).crops(image, masked=defense.views == "mask"), floor)
    per_view = [clean_view(ran[at], views.width, views.height, defense) for at in order.argsort()]
    return ViewBoxes.gather(views, per_view)


def clean_whole(found: Detections, width: int, height: int, defense: Defense) -> Detections:
    """Return the whole image's proper boxes above their floor, clipped to the image."""
    return found.within(width, height).above(Floors.under(defense).whole)


def clean_view(found: Detections, width: int, height: int, defense: Defense) -> Detections:
    """Return a view's best proper boxes above their floor, clipped to the image."""
    proper = found.within(width, height).above(Floors.under(defense).view)
    return proper.best_first().take(slice(MAX_BOXES_A_VIEW))
