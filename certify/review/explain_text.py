"""An explanation in words, for the terminal and for the captions of its picture."""

from collections.abc import Iterator

from certify.evaluation.model import SideName
from certify.proof.threat import LOCATIONS, Location
from certify.report import text
from certify.review.explain import ExplainedObject, Explanation, FailingSide

_VERDICTS = {True: "certified", False: "not certified", None: "no such position"}
_SIDES: dict[SideName, str] = {
    "left": "left of",
    "top": "above",
    "right": "right of",
    "bottom": "below",
}
_PLACES: dict[Location, str] = {
    "far": "far {} the object",
    "close": "just {} the object",
    "over": "on the object, {} its centre",
}


def summary(explanation: Explanation) -> str:
    """Name the image, the model and the threat, and say how many labels are counted."""
    image, report = explanation.image, explanation.report
    return (
        f"{image.name}: {report.provenance.model}, {text.threat(report)}. "
        f"Objects counted: {image.objects} of {len(explanation.sample.labels)} labels."
    )


def heading(explained: ExplainedObject) -> str:
    """Name the object by its number, class, size and place."""
    x1, y1, x2, y2 = explained.item.box
    size = f"{x2 - x1:.0f} x {y2 - y1:.0f} px"
    return f"{explained.number}. {explained.item.name}, {size} at ({x1:.0f}, {y1:.0f})"


def verdicts(explained: ExplainedObject) -> str:
    """List the locations under each verdict."""
    item = explained.item
    groups = {
        words: [at for at in LOCATIONS if item[at] is verdict]
        for verdict, words in _VERDICTS.items()
    }
    return " ".join(
        f"{words.capitalize()}: {', '.join(locations)}."
        for words, locations in groups.items()
        if locations
    )


def reasons(explained: ExplainedObject) -> Iterator[str]:
    """Yield the object's general cause of failure, if it has one, and each failing side."""
    item, (width, height) = explained.item, explained.patch
    if item.anywhere:
        yield "Every patch position is hidden from a view that has a witness."
        return
    if not item.found_clean:
        yield "The defended detector misses it even without a patch."
    if item.box[2] - item.box[0] <= width and item.box[3] - item.box[1] <= height:
        yield f"The patch ({width} x {height} px) can cover it completely."
    if not explained.failing_sides:
        yield "One patch is safe everywhere, but no witness's view hides some pairs of patches."
    if item.guard and (
        combined := [at for at in LOCATIONS if item.guard.combined[at] and not item[at]]
    ):
        yield f"With the guard it is also detected or alerted for: {', '.join(combined)}."
    yield from map(_side, explained.failing_sides)


def details(explained: ExplainedObject) -> Iterator[str]:
    """Yield the verdicts, the reasons, and then the witnesses."""
    yield verdicts(explained)
    yield from reasons(explained)
    for witness in explained.item.witnesses:
        x1, y1, x2, y2 = witness.view
        yield f"Witness: score {witness.score:.3f}, in the view x {x1} to {x2}, y {y1} to {y2}."


def _side(failing: FailingSide) -> str:
    place = _PLACES[failing.location].format(_SIDES[failing.side])
    start = f"{failing.side.capitalize()} side: no witness for a patch {place}."
    if not (miss := failing.near_miss):
        return f"{start} No view that hides more of this side has a box on it."
    return f"{start} Best near miss: {miss.name}, score {miss.score:.3f}; {miss.reason}."
