"""Recognising a dataset from its path, and choosing its split."""

import os
import re
from pathlib import Path

from certify.data.dataset import Dataset
from certify.data.entries import Source, to_samples
from certify.data.locate import children
from certify.data.readers import bdd, coco, cvat, darknet, kitti, voc, yolo
from certify.errors import InputError
from certify.files import reading

AnyPath = str | os.PathLike[str]

_BY_SUFFIX = {
    ".json": coco.from_file,
    ".yaml": yolo.from_file,
    ".yml": yolo.from_file,
    ".xml": cvat.from_file,
}
_FINDERS = (yolo.find, coco.find, cvat.find, kitti.find, voc.find, darknet.find)
_VALIDATION = re.compile(r"(?i)val(id(ation)?)?\d*")


def read_dataset(
    data: AnyPath,
    split: str | None = None,
    images: AnyPath | None = None,
    for_training: bool = False,
) -> Dataset:
    notes: list[str] = []
    picture_folder = Path(images).expanduser() if images else None
    with reading(os.fspath(data)):
        if picture_folder and not picture_folder.is_dir():
            raise InputError(f"{images}: no such folder")
        source = _recognise(Path(data).expanduser())
        # The validation split must stay unseen, since `run` takes it by default.
        wanted = "train" if for_training and not split and len(source.splits) > 1 else split
        chosen = _choose_split(source, wanted, notes)
        listing = source.splits[chosen](picture_folder)
    if not listing.entries:
        raise InputError(
            f"{source.path}: no images" + (f" in the split {chosen}" if chosen else "")
        )
    notes += listing.notes
    samples = to_samples(listing.entries, notes)
    dataset = Dataset(
        source.format, str(source.path), chosen or None, listing.classes, samples, notes
    )
    if not dataset.count():
        raise InputError(
            f"{source.path}: no labelled object in {len(samples)} images; "
            f"labels were sought in files such as {listing.entries[0].label_file}"
        )
    return dataset


def _recognise(path: Path) -> Source:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    for file in (path, path / "labels.json"):
        if file.is_file() and file.suffix == ".json":
            with file.open("rb") as stream:
                if stream.read(100).lstrip().startswith(b"["):
                    return bdd.from_file(file)
    if path.is_file() and (open_file := _BY_SUFFIX.get(path.suffix.lower())):
        return open_file(path)
    if (
        path.is_file()
        and path.suffix in (".data", ".names")
        and (source := darknet.find(path.parent))
    ):
        return source
    if path.is_dir():
        # An unpacked archive often has one folder around the dataset (VOCdevkit/VOC2007).
        while (
            len(inside := children(path)) == 1 and inside[0].is_dir() and not inside[0].is_symlink()
        ):
            path = inside[0]
        for find in _FINDERS:
            if source := find(path):
                return source
        if len(lone := children(path, ".json")) == 1:
            return coco.from_file(lone[0])
    raise InputError(
        f"{path}: not a known dataset; give a COCO JSON file, a YOLO data.yaml, a CVAT XML file, "
        "or a folder with VOC's Annotations, KITTI's label_2 or Darknet's obj.names"
    )


def _choose_split(source: Source, wanted: str | None, notes: list[str]) -> str:
    names = list(source.splits)
    if wanted in names:
        return wanted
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
    raise InputError(f"{source.path}: {cause}; choose one of {', '.join(names)} with --split")
