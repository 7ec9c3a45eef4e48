"""Why each object of one image is certified or not."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import get_args

import numpy as np

from certify.data.dataset import Sample
from certify.defense.admission import clear_of_cuts, strengths
from certify.defense.kinds import Kinds
from certify.defense.views import ViewBoxes
from certify.errors import InputError
from certify.evaluation.counting import Counted
from certify.evaluation.model import Box, ImageResult, ObjectResult, Report, SideName
from certify.evidence.record import RunRecord
from certify.evidence.store import open_evidence
from certify.files import file_hash
from certify.proof.certificate import common, location_bounds, unwitnessed_positions
from certify.proof.certifier import find_witnesses
from certify.proof.threat import Location
from certify.review.finished_run import read_finished
from detectors.boxes import Ints, area, intersection, iou

_INWARD = np.array([1, 1, -1, -1])
# A box is "on" an object if this share of it lies inside the object, or if it has this IoU.
_ON_OBJECT, _ON_OBJECT_IOU = 0.5, 0.25


@dataclass(frozen=True)
class NearMiss:
    """The box that came closest to being a witness on one side, and why it is not one."""

    view: tuple[int, int, int, int]
    box: Box
    score: float
    name: str
    reason: str


@dataclass(frozen=True)
class FailingSide:
    """A side of an object on which some patch positions have no witness.

    Attributes:
        side: Which side.
        location: The farthest location that has such a position.
        near_miss: None if no view that hides more of this side has any box on the object.
    """

    side: SideName
    location: Location
    near_miss: NearMiss | None


@dataclass(frozen=True)
class ExplainedObject:
    """One object's verdicts, and what stands in the way of the missing ones.

    Attributes:
        number: Its place among the image's counted objects, from 1.
        item: Its entry in the report, with its witnesses.
        patch: The width and height of the patch that it faces.
        unsafe_centres: Where the centre of a single patch has no witness, if anywhere.
        failing_sides: Empty if a single patch is safe everywhere.
    """

    number: int
    item: ObjectResult
    patch: tuple[int, int]
    unsafe_centres: Box | None
    failing_sides: list[FailingSide]


@dataclass(frozen=True)
class Explanation:
    """The explanation of one image.

    Attributes:
        report: The run's report.
        image: The image's entry in it.
        sample: The image as the run read it.
        file: Where the image is now, as far as is known.
        with_images: Whether the run's report may show images.
        objects: The objects that were asked about.
    """

    report: Report
    image: ImageResult
    sample: Sample
    file: Path
    with_images: bool
    objects: list[ExplainedObject]


def explain(run: Path, image: str, numbers: Sequence[int] = ()) -> Explanation:
    """Explain the verdicts of one image from the run's evidence. No model is run.

    Args:
        run: The run's folder.
        image: The image's name in the report, its file name with or without suffix, or its path.
        numbers: Explain only the objects with these numbers. Default: all counted objects.

    Raises:
        InputError: The run cannot be read, or `image` is not exactly one of its images.
    """
    with open_evidence(run) as evidence:
        report, record = read_finished(run), evidence.record()
        entry = _find_image(report, image)
        sample, key = record.images_by_name()[entry.name]
        boxes = _ViewEvidence(evidence.passes(record.pipeline, key).seen, report, record)
    given = Path(image).expanduser()
    file = (
        given
        if given.is_file() and file_hash(given) == key
        else Path(record.working_folder, sample.path)
    )
    items = (item for item in report.objects if item.image == entry.name)
    if unknown := [number for number in numbers if number > entry.objects]:
        raise InputError(f"--object {unknown[0]}: {entry.name} has {entry.objects} counted objects")
    objects = [
        _explain(number, item, entry, boxes)
        for number, item in enumerate(items, 1)
        if not numbers or number in numbers
    ]
    return Explanation(report, entry, sample, file, record.pictures, objects)


class _ViewEvidence:
    """Every box of one image's views, admitted or not."""

    def __init__(self, seen: ViewBoxes, report: Report, record: RunRecord) -> None:
        self._seen, self._names, self.config = seen, record.names, report.config
        defense = report.config.defense
        self._kinds = Kinds(defense, record.names)
        self._labels = Counted.of(record, report.config, report.data.classes).match.labels
        self._strength = strengths(seen, defense, self._kinds)
        self._threshold = np.where(
            clear_of_cuts(seen), defense.inner_threshold, defense.edge_threshold
        )

    def near_miss(self, item: ObjectResult, side: int, cut: int, wanted: int) -> NearMiss | None:
        """Return the best box among the views that hide more of `side` than `cut` does.

        Boxes that lack only a higher score come first. Among them, views that reach the `wanted`
        cut come first, since a witness there would settle this side of the location.
        """
        found, true = self._seen.found, np.array([item.box])
        depth = self._seen.rects[:, side] * _INWARD[side]
        rows = np.flatnonzero(depth > cut * _INWARD[side])
        deeper = self._seen.take(depth > cut * _INWARD[side])
        label = np.array([self._labels[item.name]])
        pairs = find_witnesses(deeper, true, label, self.config.defense, self._kinds)
        would_serve = np.isin(np.arange(len(rows)), pairs.against(self.config.threat).pairs["box"])
        boxes = found.boxes[rows]
        on_object = (intersection(true, boxes)[0] > _ON_OBJECT * area(boxes)) | (
            iou(true, boxes)[0] > _ON_OBJECT_IOU
        )
        if not (candidates := np.flatnonzero(would_serve | on_object)).size:
            return None
        same_class = self._kinds.same(label, found.labels[rows])[0]
        margin = (self._strength - self._threshold)[rows]
        ranks = np.stack([margin, same_class, depth[rows] >= wanted * _INWARD[side], would_serve])
        best = candidates[np.lexsort(ranks[:, candidates])[-1]]
        row = rows[best]
        if would_serve[best]:
            reason = self._too_weak(row)
        elif same_class[best]:
            reason = "it fits the object too badly to guarantee what the threat requires"
        else:
            reason = "it has the wrong class"
        return NearMiss(
            tuple(self._seen.rects[row].tolist()),
            tuple(found.boxes[row].tolist()),
            float(found.scores[row]),
            self._names[found.labels[row]],
            reason,
        )

    def _too_weak(self, row: int) -> str:
        needs = f"it needs more than {self._threshold[row]:g}"
        if (strength := self._strength[row]) != self._seen.found.scores[row]:
            return f"the defence counts it as {strength:.2f}, and {needs}"
        return needs


def _explain(
    number: int, item: ObjectResult, image: ImageResult, boxes: _ViewEvidence
) -> ExplainedObject:
    size = image.width, image.height
    patch = boxes.config.threat.shape.size(size, item.box)
    patch_wh, cuts = np.array([patch]), np.array([item.cuts(*size)])
    over, near, everywhere = location_bounds(np.array([item.box]), np.array([size]), patch_wh)
    unsafe = common(unwitnessed_positions(cuts, patch_wh), everywhere)[0]
    if (unsafe[:2] > unsafe[2:]).any():
        return ExplainedObject(number, item, patch, None, [])
    centred = np.tile((over[0, :2] + over[0, 2:]) // 2, 2)
    # Each location lies outside the positions beside it. For `over`, the sides meet at the centre.
    inner: dict[Location, Ints] = {"far": near[0], "close": over[0], "over": centred + _INWARD}
    sides = []
    for side, name in enumerate(get_args(SideName)):
        reached = (at for at, bound in inner.items() if ((bound - unsafe) * _INWARD)[side] > 0)
        if location := next(reached, None):
            wanted = (inner[location] + (patch[0] - 1, patch[1] - 1, 1, 1))[side]
            near_miss = boxes.near_miss(item, side, cuts[0, side], wanted)
            sides.append(FailingSide(name, location, near_miss))
    centres = unsafe + (0, 0, 1, 1) + np.tile(patch, 2) / 2
    return ExplainedObject(number, item, patch, tuple(centres.tolist()), sides)


def _find_image(report: Report, wanted: str) -> ImageResult:
    """Match by name first, then by the content of the file at that path, then by file name."""
    path, images = Path(wanted).expanduser(), report.images
    content = file_hash(path) if path.is_file() else None
    names = [(image, PurePosixPath(image.name)) for image in images]
    copies = [(image, name) for image, name in names if image.sha256 == content]
    for matches in (
        [image for image in images if image.name == wanted],
        [image for image, name in copies if name.name == path.name][:1],
        [image for image, _ in copies],
        [image for image, name in names if wanted in (name.name, name.stem)],
    ):
        if len(matches) == 1:
            return matches[0]
        if matches:
            listed = ", ".join(image.name for image in matches[:5])
            raise InputError(f"{wanted}: several images match; choose one, such as {listed}")
    known = [image.name for image in images]
    similar = difflib.get_close_matches(wanted, known, 5) or known[:5]
    raise InputError(
        f"{wanted}: the run has no such image; its {len(known)} images include {', '.join(similar)}"
    )
