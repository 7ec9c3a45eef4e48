"""KITTI object labels."""

from functools import partial
from pathlib import Path

from certify.data.dataset import Label
from certify.data.entries import Entry, Source, number, read_rows
from certify.data.locate import Stems, subfolders
from certify.data.paired import image_sets, no_image, read_pairs


def find(folder: Path) -> Source | None:
    parts = [part for part in [folder, *subfolders(folder)] if (part / "label_2").is_dir()]
    readers = {
        "" if part == folder else part.name: partial(
            read_pairs, part / "label_2", ".txt", _read_one, part / "image_2"
        )
        for part in parts
    }
    # KITTI's test list is of the unlabelled frames, whose names repeat the training ones.
    sets = {name: path for name, path in image_sets(folder / "ImageSets").items() if name != "test"}
    if len(readers) == 1 and sets:
        (reader,) = readers.values()
        return Source("KITTI", folder, {name: partial(reader, path) for name, path in sets.items()})
    return (
        Source("KITTI", folder, {name: partial(r, None) for name, r in readers.items()})
        if parts
        else None
    )


def _read_one(path: Path, image: Path | None, pictures: Stems) -> Entry:
    if image is None:
        raise no_image(path)
    return Entry(image, read_rows(path, _label), path)


def _label(values: list[str]) -> Label:
    if len(values) not in (15, 16):
        raise ValueError(f"{len(values)} values, where a KITTI row has 15 or 16")
    _, _, _, x1, y1, x2, y2 = (number(value, "a value") for value in values[1:8])
    if values[0].lower() == "dontcare":
        return Label(None, (x1, y1, x2, y2), "region")
    return Label(values[0], (x1, y1, x2, y2))
