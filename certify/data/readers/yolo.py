"""An Ultralytics `data.yaml`. Its `download:` field is never run."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from certify.data.attributes import valid_text
from certify.data.entries import Listing, Source
from certify.data.folders import Folder, is_structural, parent_of
from certify.data.locate import USE_IMAGES, ImageFinder, ImageFolder, shown
from certify.data.names import path_parts
from certify.data.readers.yolo_folders import Part, beside, listed_parts, read_parts, where_written
from certify.data.readers.yolo_labels import YoloRows
from certify.errors import InputError
from certify.files import read_text, read_yaml, reading

_SPLITS = ("train", "val", "valid", "validation", "test", "minival", "default")


def from_file(path: Path) -> Source | None:
    """Open a dataset's YAML file."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return None
    document = read_yaml(path)
    if not isinstance(document, dict) or not (
        splits := [key for key, value in document.items() if _is_split(key, value)]
    ):
        raise InputError(f"{path}: not a YOLO dataset: it names no train, val or test images")
    return Source("YOLO", path, {split: partial(_read, path, document, split) for split in splits})


def find(folder: Folder) -> Source | None:
    """Recognise a folder that has a dataset's YAML file."""
    files = [*folder.files(".yaml"), *folder.files(".yml")]
    usual = [path for path in files if path.stem in ("data", "dataset")]
    files = usual or [path for path in files if "names:" in read_text(path)]
    if len(files) > 1:
        raise InputError(f"{folder.path}: give one of {', '.join(map(str, files))}")
    return from_file(files[0]) if files else None


def _is_split(key: str, value: object) -> bool:
    """CVAT adds a list of images for each subset, which may have any name."""
    return bool(value) and (key.lower() in _SPLITS or value == f"{key}.txt")


def _read(path: Path, document: dict[str, Any], split: str, finder: ImageFinder) -> Listing:
    with reading(path):
        names = _names(document)
        written = document[split] if isinstance(document[split], list) else [document[split]]
        if not all(isinstance(entry, str) for entry in [*written, document.get("path") or ""]):
            raise ValueError(f"path and {split} must be paths, or {split} a list of them")
    paths = _Paths(path, document)
    parts: list[Part] = []
    for entry in written:
        if entry.lower().endswith(".txt"):
            parts += listed_parts(paths.resolve(entry, split), paths.roots, [], finder)
        elif finder.given:
            parts.append(_part_elsewhere(path_parts(entry), paths.roots, finder))
        else:
            folder = paths.resolve(entry, split)
            parts.append(Part(ImageFolder(folder), beside(folder)))
    listing = read_parts(parts, YoloRows(names, bool(document.get("kpt_shape"))))
    used = list(dict.fromkeys(shown(part.folder.path) for part in parts))
    more = f" and {len(used) - 5} more folders" if len(used) > 5 else ""
    listing.notes.append(f"Images from {', '.join(used[:5])}{more}.")
    return listing


def _part_elsewhere(entry: list[str], roots: list[Path], finder: ImageFinder) -> Part:
    """Take the images from `--images`, and the labels from where the YAML would have them."""
    entry = [part for part in entry if part != ".."]
    name = next((part for part in reversed(entry) if not is_structural(part)), finder.split)
    folders = finder.within(name).near(roots[0])
    folder = next((folder for folder in folders if folder.names), folders[-1])
    return Part(folder, [*where_written(entry, roots), *beside(folder.path)])


class _Paths:
    """Resolves the paths in a YAML file, which were often written on another machine."""

    def __init__(self, yaml: Path, document: dict[str, Any]) -> None:
        self._yaml, self._is_roboflow = yaml, "roboflow" in document
        home, root = yaml.parent, _as_path(document.get("path") or ".")
        self._own_roots = [home / root, home, home / root.name, home / "datasets" / root.name]
        # Ultralytics resolves `path` from the working folder, and then from `datasets` in it.
        self._working_root, self._is_named = Path.cwd() / root, root != Path()
        project_roots = (
            [Path.cwd() / "datasets" / root, parent_of(home) / root] if self._is_named else []
        )
        self.roots = list(dict.fromkeys([*self._own_roots, self._working_root, *project_roots]))

    def resolve(self, written: str, split: str) -> Path:
        """Return the folder or list that `written` means, or raise InputError."""
        entry = _as_path(written)
        own = self._candidates(entry)
        others = [root / entry for root in self.roots if root not in self._own_roots]
        found, working = _first_existing(own), self._working_root / entry
        if found and self._is_named and os.path.exists(working) and not found.samefile(working):
            raise InputError(
                f"{self._yaml}: the {split} images could be {os.path.abspath(found)} (from the "
                f"YAML's folder) or {os.path.abspath(working)} (from the working folder). "
                "Make `path:` absolute"
            )
        if found := found or _first_existing(others):
            return found
        tried = ", ".join(dict.fromkeys(map(str, own + others)))
        raise InputError(
            f"{self._yaml}: cannot find the {split} images {written!r}; tried {tried}. "
            f"{USE_IMAGES}. To read another split, use --split"
        )

    def _candidates(self, entry: Path) -> list[Path]:
        as_written = [root / entry for root in self._own_roots]
        goes_up = entry.parts[:1] == ("..",)
        is_foreign = goes_up or self._is_roboflow or bool(PureWindowsPath(entry).anchor)
        home = Path(os.path.abspath(self._yaml)).parent.parts
        # Roboflow writes ../valid/images or Yard-1/valid/images for ./valid/images, and other
        # machines' paths end like ours. A lone `images` does not say which split it is.
        tails = [
            entry.parts[start:]
            for start in range(1, len(entry.parts))
            if (is_foreign or entry.parts[start - 1] == home[-1])
            and (
                entry.parts[start:] != ("images",) or goes_up or entry.parts[start - 1] == home[-1]
            )
        ]
        shortened = [root.joinpath(*tail) for tail in tails for root in self._own_roots]
        if self._is_roboflow and goes_up:
            return shortened[: len(self._own_roots)] + as_written + shortened
        return as_written + shortened


def _as_path(written: str) -> Path:
    return Path(os.path.expanduser(written.strip().replace("\\", "/")))


def _first_existing(paths: Iterable[Path]) -> Path | None:
    return next(filter(os.path.exists, paths), None)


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
        names[int(key)] = "null" if name is None else valid_text(name)
    return dict(sorted(names.items()))
