"""The byte layout of stored evidence. It is part of the format in docs/formats.md."""

import numpy as np

from certify.defense.guard.explainer import Objectness
from certify.defense.passes import Passes
from certify.defense.views import ViewBoxes, Views
from detectors.detections import Detections

_BOX = np.dtype([("box", "<f8", 4), ("score", "<f8"), ("label", "<i4"), ("view", "<i4")])
_WHOLE = -1
_RESCORED = np.array(-1, "<i8").tobytes()  # where other rows start with the image's width


def pack_passes(passes: Passes) -> bytes:
    """Return an image's views and boxes as bytes."""
    views = passes.seen.views
    head = np.concatenate([[views.width, views.height, len(views)], views.rects.ravel()])
    found = Detections.join([passes.whole, passes.seen.found])
    rows = np.empty(len(found), _BOX)
    rows["box"], rows["score"], rows["label"] = found.boxes, found.scores, found.labels
    rows["view"] = np.concatenate([np.full(len(passes.whole), _WHOLE), passes.seen.view])
    content = head.astype("<i8").tobytes() + rows.tobytes()
    if (adjustments := passes.seen.adjustments) is None:
        return content
    count = np.array(len(adjustments), "<i8")
    return _RESCORED + count.tobytes() + adjustments.astype("<f8").tobytes() + content


def unpack_passes(content: bytes) -> tuple[Detections, ViewBoxes]:
    """Return the whole image's boxes and the views' boxes that `pack_passes` stored."""
    adjustments = None
    if content.startswith(_RESCORED):
        adjustments = np.frombuffer(content, "<f8", np.frombuffer(content, "<i8", 2)[1], offset=16)
        content = content[16 + adjustments.nbytes :]
    width, height, count = np.frombuffer(content, "<i8", 3).tolist()
    rects = np.frombuffer(content, "<i8", 4 * count, offset=24).reshape(count, 4)
    rows = np.frombuffer(content, _BOX, offset=24 + rects.nbytes)
    found = Detections(rows["box"].copy(), rows["score"].copy(), rows["label"].astype(np.int64))
    whole = int((rows["view"] == _WHOLE).sum())
    seen = ViewBoxes(
        Views(width, height, rects),
        found.take(slice(whole, None)),
        rows["view"][whole:].astype(np.int64),
        adjustments,
    )
    return found.take(slice(whole)), seen


def pack_objectness(objectness: Objectness) -> bytes:
    """Return the guard's scores for an image as bytes."""
    head = np.concatenate(
        [objectness.cells.shape, objectness.y_reach.ravel(), objectness.x_reach.ravel()]
    )
    return head.astype("<i8").tobytes() + objectness.cells.astype("<u2").tobytes()


def unpack_objectness(content: bytes, seconds: float) -> Objectness:
    """Return the scores that `pack_objectness` stored."""
    rows, columns, classes = np.frombuffer(content, "<i8", 3).tolist()
    reach = np.frombuffer(content, "<i8", 2 * (rows + columns), offset=24).reshape(-1, 2)
    cells = np.frombuffer(content, "<u2", offset=24 + reach.nbytes).reshape(rows, columns, classes)
    return Objectness(cells, reach[rows:], reach[:rows], seconds)
