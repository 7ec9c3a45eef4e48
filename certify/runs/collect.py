"""Running the detector over a dataset, into the evidence store."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from certify.data.dataset import Sample
from certify.data.images import ImageFile
from certify.defense.guard.explainer import Objectness
from certify.defense.passes import Passes, run_passes, view_passes, whole_pass
from certify.defense.settings import Defense
from certify.errors import InputError, ModelError
from certify.progress import Progress
from certify.runs.evidence import Evidence
from certify.runs.record import RunRecord
from detectors.boxes import area
from detectors.errors import blaming
from detectors.protocol import Detector, Pixels

_ROUNDING = 1e-3  # that a GPU may add from one call to the next


def collect(
    detector: Detector,
    guard: Callable[[Pixels], Objectness] | None,
    record: RunRecord,
    evidence: Evidence,
    progress: Progress,
) -> RunRecord:
    """Run every image that the store lacks, and return the finished record."""
    samples, defense = record.dataset.samples, record.config.defense
    hashes = [ImageFile.read(Path(sample.path)).sha256 for sample in samples]
    images = dict(zip(hashes, samples, strict=True))
    missing = {key for key in images if evidence.find(record.pipeline, key) is None}
    # No hash covers all that a user's detector may depend on.
    if not detector.identity.complete and not all(
        _reproduces(
            detector, load_pixels(sample, key), evidence.passes(record.pipeline, key), defense
        )
        for key, sample in images.items()
        if key not in missing
    ):
        evidence.discard(record.pipeline)
        missing = set(images)
    unguarded = {
        key for key in images if guard and evidence.find_objectness(record.guard_key, key) is None
    }
    copies = Counter(hashes)
    todo = [key for key in images if key in missing or key in unguarded]
    done = len(samples) - sum(copies[key] for key in todo)
    progress(done, len(samples))
    for key in todo:
        pixels = load_pixels(images[key], key)
        if key in missing:
            with blaming(f"{record.model} on {images[key].path}"):
                passes = run_passes(detector, pixels, defense)
                _check_labels(passes, len(detector.names))
            first = key == todo[0] and not detector.identity.complete
            if first and not _reproduces(detector, pixels, passes, defense, _ROUNDING):
                raise ModelError(
                    f"{record.model}: it gives other boxes for the same pixels a second time; "
                    "no proof holds for a detector with dropout or a memory"
                )
            evidence.save(record.pipeline, key, passes)
        if guard and key in unguarded:
            evidence.save_objectness(record.guard_key, key, guard(pixels))
        done += copies[key]
        progress(done, len(samples))
    finished_at = datetime.now(UTC).isoformat(timespec="seconds")
    return record.model_copy(update={"image_hashes": hashes, "finished_at": finished_at})


def load_pixels(sample: Sample, sha256: str) -> Pixels:
    """Decode the very image that the hash stands for."""
    file = ImageFile.read(Path(sample.path))
    if file.sha256 != sha256:
        raise InputError(f"{sample.path}: the image has changed since the run read it")
    pixels = file.decode()
    if pixels.shape[:2] != (sample.height, sample.width):
        raise InputError(
            f"{sample.path}: it decodes to {pixels.shape[1]}x{pixels.shape[0]}, "
            f"but its header says {sample.width}x{sample.height}"
        )
    return pixels


def _reproduces(
    detector: Detector, image: Pixels, stored: Passes, defense: Defense, tolerance: float = 0
) -> bool:
    """Whether the whole image, and the largest and smallest views with boxes, give those again."""
    seen = stored.seen
    with_boxes = np.unique(seen.view) if len(seen.view) else np.arange(len(seen.views))
    by_size = with_boxes[np.argsort(area(seen.views.rects[with_boxes].astype(np.float64)))]
    chosen = np.unique(np.concatenate([by_size[:1], by_size[-1:]]))
    with blaming("checking that the detector repeats itself"):
        again = view_passes(detector, image, seen.views.take(chosen), defense).found
        whole = whole_pass(detector, image, defense)
    before = seen.found.take(np.isin(seen.view, chosen))
    return whole.equals(stored.whole, tolerance) and again.equals(before, tolerance)


def _check_labels(passes: Passes, classes: int) -> None:
    labels = np.concatenate([passes.whole.labels, passes.seen.found.labels])
    if len(unnamed := labels[(labels < 0) | (labels >= classes)]):
        raise ModelError(f"it returned the label {unnamed[0]}, but `names` has {classes} entries")
