"""The byte layout of stored evidence. It is part of the format in docs/formats.md."""

import numpy as np

from certify.defense.guard.explainer import Objectness
from certify.defense.passes import Passes
from certify.defense.views import ViewBoxes, Views
from detectors.detections import Detections

_BOX = np.dtype([("box", "<f8", 4), ("score", "<f8"), ("label", "<i4"), ("view", "<i4")])
_WHOLE = -1


def pack_passes(passes: Passes) -> bytes:
    views = passes.seen.views
    head = np.concatenate([[views.width, views.height, len(views)], views.rects.ravel()])
    found = Detections.join([passes.whole, passes.seen.found])
    rows = np.empty(len(found), _BOX)
    rows["box"], rows["score"], rows["label"] = found.boxes, found.scores, found.labels
    rows["view"] = np.concatenate([np.full(len(passes.whole), _WHOLE), passes.seen.view])
    return head.astype("<i8").tobytes() + rows.tobytes()


def unpack_passes(content: bytes) -> tuple[Detections, ViewBoxes]:
    width, height, count = np.frombuffer(content, "<i8", 3).tolist()
    rects = np.frombuffer(content, "<i8", 4 * count, offset=24).reshape(count, 4)
    rows = np.frombuffer(content, _BOX, offset=24 + rects.nbytes)
    found = Detections(rows["box"].copy(), rows["score"].copy(), rows["label"].astype(np.int64))
    whole = int((rows["view"] == _WHOLE).sum())
    seen = ViewBoxes(
        Views(width, height, rects),
        found.take(slice(whole, None)),
        rows["view"][whole:].astype(np.int64),
    )
    return found.take(slice(whole)), seen


def pack_objectness(objectness: Objectness) -> bytes:
    head = np.concatenate(
        [objectness.cells.shape, objectness.y_reach.ravel(), objectness.x_reach.ravel()]
    )
    return head.astype("<i8").tobytes() + objectness.cells.astype("<u2").tobytes()


def unpack_objectness(content: bytes, seconds: float) -> Objectness:
    rows, columns, classes = np.frombuffer(content, "<i8", 3).tolist()
    reach = np.frombuffer(content, "<i8", 2 * (rows + columns), offset=24).reshape(-1, 2)
    cells = np.frombuffer(content, "<u2", offset=24 + reach.nbytes).reshape(rows, columns, classes)
    return Objectness(cells, reach[rows:], reach[:rows], seconds)
