"""Running the detector on the whole image and on each view."""

from dataclasses import dataclass
from time import perf_counter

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
        return Floors(
            min(0.001, defense.base_threshold),  # AP needs the long tail
            min(VIEW_FLOOR, defense.inner_threshold, defense.edge_threshold),
        )


@dataclass(frozen=True, eq=False)
class Passes:
    """All that the network says about one image."""

    whole: Detections
    seen: ViewBoxes
    whole_seconds: float = 0
    view_seconds: float = 0


def run_passes(detector: Detector, image: Pixels, defense: Defense) -> Passes:
    """The one way from pixels to boxes, for certification and deployment alike."""
    height, width = image.shape[:2]
    views = plan_views(width, height, defense, detector.grid(width, height))
    start = perf_counter()
    whole = whole_pass(detector, image, defense)
    between = perf_counter()
    seen = view_passes(detector, image, views, defense)
    return Passes(whole, seen, between - start, perf_counter() - between)


def whole_pass(detector: Detector, image: Pixels, defense: Defense) -> Detections:
    floor = Floors.under(defense).whole
    (found,) = detector.detect([Crop.whole(image)], floor)
    return found.within(image.shape[1], image.shape[0]).above(floor)


def view_passes(detector: Detector, image: Pixels, views: Views, defense: Defense) -> ViewBoxes:
    floor = Floors.under(defense).view
    per_view = detector.detect(views.crops(image, masked=defense.views == "mask"), floor)
    proper = (found.within(views.width, views.height).above(floor) for found in per_view)
    return ViewBoxes.gather(
        views, [found.best_first().take(slice(MAX_BOXES_A_VIEW)) for found in proper]
    )
