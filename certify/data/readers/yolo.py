"""An Ultralytics `data.yaml`. Its `download:` field is never run."""

from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from certify.data.entries import Listing, Source
from certify.data.locate import as_path, children, first_existing
from certify.data.readers.yolo_labels import images_of, read_labels
from certify.errors import InputError
from certify.files import read_text, read_yaml, reading

_SPLITS = ("train", "val", "valid", "validation", "test", "minival")


def from_file(path: Path) -> Source:
    document = read_yaml(path)
    if not isinstance(document, dict) or not (
        splits := [s for s in document if s.lower() in _SPLITS and document[s]]
    ):
        raise InputError(f"{path}: not a YOLO dataset: it names no train, val or test images")
    return Source("YOLO", path, {split: partial(_read, path, document, split) for split in splits})


def find(folder: Path) -> Source | None:
    files = children(folder, ".yaml") + children(folder, ".yml")
    usual = [path for path in files if path.stem in ("data", "dataset")]
    files = usual or [path for path in files if "names:" in read_text(path)]
    if len(files) > 1:
        raise InputError(f"{folder}: give one of {', '.join(map(str, files))}")
    return from_file(files[0]) if files else None


def _read(path: Path, document: dict[str, Any], split: str, images: Path | None) -> Listing:
    with reading(path):
        names = _names(document)
        written = document[split] if isinstance(document[split], list) else [document[split]]
        if not all(isinstance(entry, str) for entry in [*written, document.get("path") or ""]):
            raise ValueError(f"path and {split} must be paths, or {split} a list of them")
    roots = _roots(path.parent, document.get("path"))
    files: list[Path] = []
    used = []
    for entry in written:
        candidates = _candidates(as_path(entry), roots, "roboflow" in document)
        if images and not entry.lower().endswith(".txt"):
            candidates = [
                *(images.joinpath(*as_path(entry).parts[start:]) for start in (-2, -1)),
                images,
            ]
        used.append(first_existing(candidates, f"{path}: cannot find the {split} images {entry!r}"))
        files += images_of(used[-1], roots, images)
    # Pictures kept elsewhere leave their labels where the YAML would have them.
    home = Path(
        *(
            "labels" if part == "images" else part
            for part in as_path(written[0]).parts
            if part != ".."
        )
    )
    listing = read_labels(
        files, names, bool(document.get("kpt_shape")), path.parent / home if images else None
    )
    listing.notes.append(f"Images from {', '.join(map(str, used))}.")
    return listing


def _roots(folder: Path, written: str | None) -> list[Path]:
    if not written:
        return [folder]
    root = as_path(written)
    return [folder / root, folder, folder / root.name, folder / "datasets" / root.name]


def _candidates(entry: Path, roots: list[Path], roboflow: bool) -> list[Path]:
    as_written = [root / entry for root in roots]
    # Roboflow writes ../valid/images for ./valid/images, and other machines' paths end like ours.
    # A lone `images` is too short to say which split it is.
    foreign = entry.parts[:1] == ("..",) or bool(PureWindowsPath(entry).anchor)
    tails = [entry.parts[start:] for start in range(1, len(entry.parts)) if foreign]
    tails = [tail for tail in tails if tail != ("images",) or entry.parts[0] == ".."]
    shortened = [root.joinpath(*tail) for tail in tails for root in roots]
    return (
        shortened[: len(roots)] + as_written + shortened
        if roboflow and entry.parts[:1] == ("..",)
        else as_written + shortened
    )


def _names(document: dict[str, Any]) -> dict[int, str]:
    written = document.get("names")
    if isinstance(written, list):
        written = {str(index): name for index, name in enumerate(written)}
    if not isinstance(written, dict) or not written:
        raise ValueError("names must be a list of class names, or a mapping from ids to names")
    names = {}
    for key, name in written.items():
        if not key.strip().isdecimal() or int(key) in names:
            raise ValueError(f"names: {key!r} is not a class id, or is given twice")
        if not isinstance(name, str | None):
            raise ValueError(f"names: class {key} has no plain name")
        names[int(key)] = "null" if name is None else name.strip().encode().decode()
    return dict(sorted(names.items()))
