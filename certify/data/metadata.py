"""The user's own image attributes, from a CSV file."""

import os
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from certify.data.attributes import TRACKS_WITHOUT_CLIPS, attributes_of, with_track
from certify.data.dataset import Dataset, Sample
from certify.data.names import NameIndex, path_parts
from certify.data.tables import read_table
from certify.errors import InputError


def with_metadata(dataset: Dataset, path: str | os.PathLike[str]) -> Dataset:
    """Add the columns of a CSV file to the images of a dataset.

    The column `file_name` names the image, and `clip` groups frames that are not independent.
    Every other column is an attribute, which replaces one of the same name from the labels.
    Rows about other images, such as those of another split, are skipped.

    Args:
        dataset: The dataset, which is not changed.
        path: The CSV file.

    Returns:
        The dataset with the attributes, the clips and a note on how many images have a row.

    Raises:
        InputError: If the file cannot be read, if no row names an image of the dataset, if a
            row fits several images, or if two rows disagree about one image.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this is a spreadsheet's own format; save it as CSV (UTF-8)")
    images = _ImageNames(dataset.samples)
    rows: dict[int, dict[int, list[tuple[int, dict[str, str]]]]] = defaultdict(dict)
    unmatched = []
    clips: dict[str, str] = {}
    for line, cells in read_table(path, ["file_name"], ["clip"]):
        name = cells.pop("file_name")
        if clip := cells.get("clip"):  # Two spellings must not make two independent clips.
            spelling = unicodedata.normalize("NFKC", clip).casefold()
            cells["clip"] = clips.setdefault(spelling, clip)
        closeness, found = images.find(name)
        if len(found) > 1:
            first, second = (dataset.samples[index].name for index in found[:2])
            raise InputError(
                f"{path}, line {line}: {name!r} could be {first!r} or {second!r}; "
                "write the name as it is shown here"
            )
        if found:
            rows[found[0]].setdefault(closeness, []).append((line, cells))
        else:
            unmatched.append(name)
    if not rows:
        example = f"The first row has {unmatched[0]!r}" if unmatched else "The file has no rows"
        raise InputError(
            f"{path}: no file_name matches an image of the dataset. {example}, and the images "
            f"have names such as {dataset.samples[0].name!r}"
        )
    samples = list(dataset.samples)
    for index, by_closeness in rows.items():
        # The row for val/a.jpg wins over the row for train/a.jpg.
        (line, cells), *others = by_closeness[max(by_closeness)]
        for other_line, other_cells in others:
            if other_cells != cells:
                raise InputError(
                    f"{path}: lines {line} and {other_line} give different values for "
                    f"{samples[index].name}"
                )
        samples[index] = _described(samples[index], cells)
    note = f"Metadata from {path.name}: {len(rows)} of {len(samples)} images have a row."
    if len(rows) < len(samples):
        absent = next(sample for index, sample in enumerate(samples) if index not in rows)
        note += f" The others, such as {absent.name}, lack its attributes."
    if unmatched:
        note += f" Rows that match no image: {len(unmatched)}, such as {unmatched[0]!r}."
    has_clips = any(sample.clip for sample in samples)
    notes = [old for old in dataset.notes if not (has_clips and old == TRACKS_WITHOUT_CLIPS)]
    return replace(dataset, samples=samples, notes=[*notes, note])


def _described(sample: Sample, cells: dict[str, str]) -> Sample:
    added = attributes_of(((name, cell) for name, cell in cells.items() if name != "clip"), "image")
    clip, labels = cells.get("clip") or sample.clip, sample.labels
    if clip and not sample.clip:
        labels = [label._replace(attributes=with_track(label.attributes, clip)) for label in labels]
    return replace(sample, labels=labels, attributes=sample.attributes | added, clip=clip)


class _ImageNames:
    """Finds images by the end of their path."""

    def __init__(self, samples: list[Sample]) -> None:
        self._exact = {sample.name: index for index, sample in enumerate(samples)}
        # Two folders above the name are enough for a split or a clip, as in val/images/a.jpg.
        self._index = NameIndex(
            ["/".join(path_parts(s.path)[-s.name.count("/") - 3 :]) for s in samples]
        )

    def find(self, written: str) -> tuple[int, list[int]]:
        """Return how many parts of the path match, and the images that match that many."""
        parts = path_parts(written)
        if (exact := "/".join(parts)) in self._exact:
            return len(parts), [self._exact[exact]]
        for start in range(len(parts)):
            found = self._index.find_name("/".join(parts[start:]))
            # Another clip's 000001.jpg is not ambiguous: it is none of these.
            if found and (len(found) == 1 or start == 0):
                return len(parts) - start, found
        return 0, []
