"""Reading a dataset: recognising its format, choosing its split and checking its labels."""

import os
import re
from pathlib import Path

from certify.data.attributes import TRACKS_WITHOUT_CLIPS
from certify.data.dataset import Dataset
from certify.data.entries import Source
from certify.data.folders import Folder
from certify.data.locate import ImageFinder
from certify.data.readers import (
    bdd,
    box_table,
    coco,
    cvat,
    darknet,
    kitti,
    label_studio,
    labelme,
    mot,
    voc,
    yolo,
)
from certify.data.samples import to_samples
from certify.data.unread import unread_cause
from certify.errors import InputError
from certify.files import reading
from certify.garbage import collector_paused

AnyPath = str | os.PathLike[str]

# A reader's `from_file` and `find` return None for what is not in its format. The first wins.
_FILE_READERS = (
    yolo.from_file, darknet.from_file, bdd.from_file, label_studio.from_file, coco.from_file,
    cvat.from_file, mot.from_file, box_table.from_file,
)  # fmt: skip
_FOLDER_READERS = (
    yolo.find, coco.find, cvat.find, kitti.find, voc.find, darknet.find, mot.find, bdd.find,
    labelme.find, label_studio.find, box_table.find, darknet.find_names,
)  # fmt: skip
_VALIDATION = re.compile(r"(?i)val(id(ation)?)?\d*")


def read_dataset(
    data: AnyPath,
    split: str | None = None,
    images: AnyPath | None = None,
    for_training: bool = False,
) -> Dataset:
    """Read one split of a labelled dataset, in any of the formats in docs/data.md.

    Args:
        data: The dataset's label file or folder.
        split: The split to read. By default it is the only one, or else the validation split.
        images: The image folder, if it is not found automatically.
        for_training: Whether the default is the training split instead.

    Returns:
        The images and their labels. Only the headers of 8-bit images are read.

    Raises:
        InputError: If the format is not recognised, a file is missing or malformed, the labels
            do not fit the images, or the split has no objects.
    """
    notes: list[str] = []
    image_folder = Path(images).expanduser() if images else None
    with reading(os.fspath(data)), collector_paused():
        if image_folder and not image_folder.is_dir():
            raise InputError(f"{images}: no such folder")
        source = _recognise(Path(data).expanduser())
        # The validation split must stay unseen in training, because `run` takes it by default.
        needs_choice = len(source.splits) > 1 and "" not in source.splits
        wanted = "train" if for_training and not split and needs_choice else split
        chosen = _choose_split(source, wanted, notes)
        listing = source.splits[chosen](ImageFinder(image_folder, chosen))
        if not listing.entries:
            raise InputError(
                f"{source.path}: no images" + (f" in the split {chosen}" if chosen else "")
            )
        notes += listing.notes
        example = listing.entries[0].label_file
        samples = to_samples(listing.entries, notes)
    labels = [label for sample in samples for label in sample.labels]
    if not any(label.kind == "object" for label in labels):
        raise InputError(
            f"{source.path}: no labelled object in {len(samples)} images; "
            f"labels were sought in files such as {example}"
        )
    if not any(sample.clip for sample in samples) and any("track" in x.attributes for x in labels):
        notes.append(TRACKS_WITHOUT_CLIPS)
    named = {x.name for x in labels if x.name and (x.kind == "object" or not listing.declared)}
    classes = list(dict.fromkeys([*listing.declared, *sorted(named)]))
    return Dataset(source.format, str(source.path), chosen or None, classes, samples, notes)


def _recognise(path: Path) -> Source:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        folder = Folder(path)
        # An unpacked archive often has one folder around the dataset (VOCdevkit/VOC2007).
        while not folder.names and len(folder.subfolders) == 1:
            if folder.subfolders[0].path.is_symlink():
                break
            folder = folder.subfolders[0]
        sources = (find(folder) for find in _FOLDER_READERS)
    else:
        sources = (from_file(path) for from_file in _FILE_READERS)
    for source in sources:
        if source:
            return source
    raise InputError(
        unread_cause(path)
        or f"{path}: not a known dataset. DATA names the labels, and --images names the images if "
        "they are elsewhere. Give a YOLO data.yaml, a COCO, BDD100K or Label Studio JSON file, a "
        "CVAT XML file, a CSV file of boxes, or a folder of Pascal VOC, KITTI, Darknet, "
        "MOTChallenge or LabelMe labels"
    )


def _choose_split(source: Source, wanted: str | None, notes: list[str]) -> str:
    names = list(source.splits)
    if (wanted or "") in names:
        return wanted or ""
    if wanted is None and len(names) == 1:
        if names[0].lower().startswith("train"):
            notes.append(f"Took the only split, {names[0]}; a model may have been trained on it.")
        return names[0]
    if wanted is None or (_VALIDATION.fullmatch(wanted) and wanted.isalpha()):
        matches = [name for name in names if _VALIDATION.fullmatch(name)]
    else:
        matches = [
            name for name in names if re.fullmatch(rf"(?i){re.escape(wanted)}(\d{{4}})?", name)
        ]
    if len(matches) == 1:
        if wanted is None:
            notes.append(
                f"Took the validation split, {matches[0]}, of "
                f"{', '.join(names)}; --split picks another."
            )
        return matches[0]
    if names == [""]:
        raise InputError(f"{source.path}: it has no splits, so leave out --split")
    cause = "no single validation split" if wanted is None else f"no split {wanted!r}"
    choices = ", ".join(filter(None, names))
    raise InputError(f"{source.path}: {cause}; choose one of {choices} with --split")
