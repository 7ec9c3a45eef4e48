"""What would help a run that misses a floor on certified recall."""

from fractions import Fraction

import numpy as np

from certify.evaluation.model import Reach
from certify.evaluation.percentages import percent, rounded_down
from certify.evaluation.reach import reach
from certify.proof.certificate import NO_POSITION
from certify.proof.threat import Location
from certify.review.population import Population


def remedy(population: Population, at: Location, floor: float) -> str:
    """Say under which conditions these objects would meet a floor that they miss."""
    if (recall := population.certified(at).recall or 0) >= floor:
        kind = "clips" if population.report.data.clips else "images"
        return (
            f"The estimate of {percent(recall)} meets the floor, but its interval does not. "
            f"More independent {kind} would narrow the interval."
        )
    found, options = _reach(population, at, floor), []
    if found.largest_patch and found.largest_share:
        share = rounded_down(found.largest_share)
        options.append(f"with a patch of up to {found.largest_patch} px ({share} of the image)")
    if found.least_height is not None:
        options.append(f"for the objects that are at least {found.least_height} px tall")
    if not options:
        return "Neither a smaller patch nor a least object height would meet this floor."
    return f"The estimate would meet the floor {', or '.join(options)}."


def _reach(population: Population, at: Location, floor: float) -> Reach:
    objects = population.objects
    sizes = {image.name: (image.width, image.height) for image in population.report.images}
    verdicts, sides = (
        np.array([NO_POSITION if value is None else value for value in values], np.int64)
        for values in ((item[at] for item in objects), (item.largest_patch[at] for item in objects))
    )
    boxes = np.array([item.box for item in objects])
    image_wh = np.array([sizes[item.image] for item in objects])
    return reach(Fraction(str(floor)), boxes, image_wh, verdicts, sides)
