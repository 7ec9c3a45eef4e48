"""Test vectors for a port of the defence. docs/porting.md describes the steps and the format."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from certify.data.formats import AnyPath
from certify.defense.admission import admit
from certify.defense.kinds import Kinds
from certify.defense.output import merge
from certify.defense.passes import MAX_BOXES_A_VIEW, Passes, clean_view, clean_whole, views_for
from certify.defense.settings import Defense
from certify.defense.views import ViewBoxes, Views
from certify.errors import InputError
from certify.evidence.store import open_evidence
from certify.files import write_whole
from certify.overwriting import FileType, check_output
from certify.review.finished_run import read_finished
from certify.runs.reload import reload_detector
from detectors.boxes import Floats
from detectors.detections import Detections
from detectors.loading import Model

FORMAT = 1


@dataclass(frozen=True)
class RawBoxes:
    """What a detector returned for one image, before any box was dropped.

    Attributes:
        whole: One row per box of the whole image: x1, y1, x2, y2, score and label.
        per_view: The same for each view, with the rescorer's adjustment as a seventh column.
    """

    whole: Floats
    per_view: Sequence[Floats]


def write_vectors(run: AnyPath, out: AnyPath, *, limit: int = 8, model: Model | None = None) -> int:
    """Write the inputs and the expected results of the defence's steps, for a run's first images.

    Args:
        run: The folder that `certify run` wrote.
        out: The JSON file to write.
        limit: The largest number of images to use. Each gives three cases.
        model: The run's model, if it has moved. It is loaded to get its grid, but it is not run.

    Returns:
        The number of cases.

    Raises:
        InputError: The run is unfinished, `model` gives other views than the run's, or `out` is a
            file that patchcert did not write.
        ModelError: The model cannot be loaded.
    """
    if limit < 1:
        raise InputError("--limit must be at least 1")
    folder, target = Path(run).expanduser(), Path(out).expanduser()
    check_output(target, FileType.VECTORS, model)
    cases = []
    with open_evidence(folder) as evidence:
        defense, record = read_finished(folder).config.defense, evidence.record()
        detector, kinds = reload_detector(record, model), Kinds(defense, record.names)
        for name, (sample, sha256) in islice(record.images_by_name().items(), limit):
            passes = evidence.passes(record.pipeline, sha256)
            views = views_for(detector, sample.width, sample.height, defense)
            if not np.array_equal(views.rects, passes.seen.views.rects):
                raise InputError(f"{detector.source}: it gives other views of {name} than the run")
            grid = detector.grid(sample.width, sample.height)
            for variant, raw in _variants(passes, len(record.names)):
                origin = {"image": name, "sha256": sha256, "variant": variant, "grid": grid}
                cases.append(origin | make_case(views, raw, defense, kinds))
    document = {
        "patchcert_vectors": FORMAT,
        "defense": defense.model_dump(),
        "groups": list(kinds.groups.values()),
        "cases": cases,
    }
    write_whole(target, json.dumps(document, allow_nan=False) + "\n")
    return len(cases)


def make_case(views: Views, raw: RawBoxes, defense: Defense, kinds: Kinds) -> dict[str, Any]:
    """Put boxes through the deployed code, and return them together with its results."""
    whole = clean_whole(_detections(raw.whole), views.width, views.height, defense)
    cleaned = [_clean_rows(rows, views, defense) for rows in raw.per_view]
    seen = replace(
        ViewBoxes.gather(views, [_detections(rows) for rows in cleaned]),
        adjustments=np.concatenate([np.empty(0), *(rows[:, 6] for rows in cleaned)]),
    )
    output = merge(whole, seen, defense, kinds)
    return {
        "width": views.width,
        "height": views.height,
        "views": views.rects.tolist(),
        "whole": _listed(raw.whole),
        "view_boxes": [_listed(rows) for rows in raw.per_view],
        "admitted": _listed(_rows(admit(seen, defense, kinds).found)),
        "output": _listed(_rows(output)),
        "base_count": len(output.base),
    }


def _clean_rows(rows: Floats, views: Views, defense: Defense) -> Floats:
    # Row numbers stand in for the labels, so that each box that is kept finds its other columns.
    numbered = Detections(rows[:, :4], rows[:, 4], np.arange(len(rows)))
    kept = clean_view(numbered, views.width, views.height, defense)
    return np.column_stack([kept.boxes, rows[kept.labels, 4:]])


def _variants(passes: Passes, classes: int) -> Iterator[tuple[str, RawBoxes]]:
    """A clean image leaves few boxes to recover, so two attacked variants test the later steps."""
    seen, whole = passes.seen, _rows(passes.whole)
    adjustments = np.zeros(len(seen.found)) if seen.adjustments is None else seen.adjustments
    rows = np.column_stack([_rows(seen.found), adjustments])
    per_view = [rows[seen.view == view] for view in range(len(seen.views))]
    yield "clean", RawBoxes(whole, per_view)
    yield "blinded", RawBoxes(whole[:0], per_view)
    rng = np.random.default_rng(0)
    labels = np.unique(seen.found.labels) if len(seen.found) else np.arange(classes)
    false_whole, flood = (
        _false_rows(rng, count, seen.views, labels) for count in (40, 2 * MAX_BOXES_A_VIEW)
    )
    flooded = [np.vstack([flood, first]) for first in per_view[:1]]
    yield "hostile", RawBoxes(false_whole[:, :6], flooded + per_view[1:])


def _false_rows(rng: np.random.Generator, count: int, views: Views, labels: Any) -> Floats:
    """Random boxes. Some are inverted, empty or outside the image, and two hold a NaN."""
    size = np.array([views.width, views.height])
    corners = rng.uniform(-0.2, 1.05, (count, 2)) * size
    boxes = np.hstack([corners, corners + rng.uniform(-0.02, 0.4, (count, 2)) * size]).round()
    scores = rng.uniform(0, 1, count).round(2)  # equal scores test the order
    boxes[0, 0] = scores[1] = np.nan
    return np.column_stack([boxes, scores, rng.choice(labels, count), np.zeros(count)])


def _rows(found: Detections) -> Floats:
    return np.column_stack([found.boxes, found.scores, found.labels])


def _detections(rows: Floats) -> Detections:
    return Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64))


def _listed(rows: Floats) -> list[list[float | None]]:
    return [
        [*(None if np.isnan(value) else value for value in row[:5]), int(row[5]), *row[6:]]
        for row in rows.tolist()
    ]
