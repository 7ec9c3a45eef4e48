"""Finding the images that labels refer to. Every reader does it through `ImageFinder`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from certify.data.folders import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    Folder,
    counterparts,
    is_structural,
    parent_of,
    split_kind,
)
from certify.data.images import is_image, relative_files
from certify.data.names import NameIndex, path_parts
from certify.errors import InputError

USE_IMAGES = "If the images are elsewhere, name their folder with --images"


class ImageFolder:
    """A folder that may hold the images of a split.

    Args:
        path: The folder, which need not exist.
        split: The split that is read. Subfolders that are named after another are left out.
        recursive: Whether subfolders are searched. It is False for a folder that only happens
            to be near the labels, which could be the user's whole home folder.
    """

    def __init__(self, path: Path, split: str = "", recursive: bool = True) -> None:
        self.path, self._split, self._recursive = path, split_kind(split), recursive
        self._prefix = os.path.join(os.path.abspath(path), "")
        self._inner: dict[str, ImageFolder] = {}

    @cached_property
    def names(self) -> list[str]:
        """The paths of the images, relative to the folder."""
        if not self._recursive or not os.path.isdir(self.path):
            return list(filter(is_image, Folder(self.path).names))
        return relative_files(self.path, is_image, self._is_another_split)

    @cached_property
    def index(self) -> NameIndex:
        """The index of `names`."""
        return NameIndex(self.names)

    def absolute(self, name: str) -> str:
        """Return the absolute path of an image in this folder."""
        return self._prefix + name

    def find(self, name: str, source: object) -> str | None:
        """Return the image that a relative path means, however it is spelt. See `only`."""
        inner, _, last = name.rpartition("/")
        if self._recursive or not inner:
            return self.only(self.index.find_name(name), source)
        if inner not in self._inner:
            self._inner[inner] = ImageFolder(self.path / inner, recursive=False)
        return self._inner[inner].find(last, source)

    def only(self, found: list[int], source: object) -> str | None:
        """Return the image that `index` found, if any, and raise InputError if it found several."""
        if len(found) > 1:
            raise InputError(
                f"{source}: the images {self.names[found[0]]} and {self.names[found[1]]} in "
                f"{self.path} share a name, so their labels are ambiguous"
            )
        return self.absolute(self.names[found[0]]) if found else None

    def _is_another_split(self, name: str) -> bool:
        return self._split is not None and split_kind(name) not in (None, self._split)


class ImageFinder:
    """Looks for the images of one split: in the `--images` folder, or else near the labels.

    Args:
        given: The folder from `--images`, if any.
        split: The name of the split, or "".
    """

    def __init__(self, given: Path | None, split: str) -> None:
        self.given, self.split = given, split

    def within(self, part: str) -> "ImageFinder":
        """Return the finder for a part that has a folder of its own, such as one clip."""
        return ImageFinder(self.given, part)

    def near(self, labels: Path, hints: Iterable[Path] = ()) -> list[ImageFolder]:
        """List the folders that may hold the images, the most specific first.

        Args:
            labels: The label file, or the folder of label files.
            hints: Folders that the format itself suggests. They are tried first.
        """
        own = Folder(labels if os.path.isdir(labels) else labels.parent)
        above = Folder(parent_of(own.path))
        if self.given:
            # DATA may be one split of a set, such as KITTI's training/label_2.
            home = above if is_structural(own.name) else own
            split = self.split or (home.name if split_kind(home.name) else "")
            paths = [*_split_folders(Folder(self.given), split), self.given]
            return [ImageFolder(path, self.split) for path in paths]
        bases = [own, above]
        if above.name.lower() in LABEL_FOLDERS:
            bases.append(Folder(parent_of(above.path)))
        paths = list(hints)
        if own.name.lower() not in LABEL_FOLDERS:
            paths += counterparts(own.path, LABEL_FOLDERS, IMAGE_FOLDERS)
        if own.name == self.split:
            paths += [*(part.path for part in own.named(*IMAGE_FOLDERS)), own.path]
        paths += [path for base in bases for path in _split_folders(base, self.split)]
        for base in bases:
            paths += [*(part.path for part in base.named(*IMAGE_FOLDERS)), base.path]
        merely_near = {base.path for base in bases} - {labels}
        return [
            ImageFolder(path, self.split, path not in merely_near) for path in dict.fromkeys(paths)
        ]

    def find(self, names: Sequence[str], label_file: Path, hints: Iterable[Path] = ()) -> list[str]:
        """Find the images that a file names, often by paths from another machine.

        All the images are found by one rule, so that none is taken from another split. The rule
        is a folder and a number of leading path parts to drop. Exact spellings are tried first.

        Returns:
            The absolute path of each image.

        Raises:
            InputError: If no rule finds them all. The message lists the folders that were tried.
        """
        folders = self.near(label_file, hints)
        furthest = 0

        def exactly(folder: ImageFolder, name: str) -> str | None:
            path = os.path.normpath(name if os.path.isabs(name) else folder.absolute(name))
            return path if os.path.isfile(path) else None

        def loosely(folder: ImageFolder, name: str) -> str | None:
            return folder.find(name, label_file)

        depth = max((name.count("/") + name.count("\\") for name in names), default=0) + 2
        lookups: list[Callable[[ImageFolder, str], str | None]] = [exactly, loosely]
        for lookup in lookups:
            for dropped in range(depth):
                for folder in folders:
                    found = []
                    for name in names:
                        if (image := lookup(folder, _shortened(name, dropped))) is None:
                            break
                        found.append(image)
                    if len(found) == len(names):
                        return found
                    furthest = max(furthest, len(found))
        raise InputError(
            f"{label_file}: cannot find the image {names[furthest]!r}; tried {tried(folders)}. "
            + USE_IMAGES
        )


def _split_folders(base: Folder, split: str) -> Iterator[Path]:
    """Yield `SPLIT/images`, `SPLIT` and `images/SPLIT`. `valid` serves for `val`."""
    kind = split_kind(split)
    for parent in [base, *base.named(*IMAGE_FOLDERS)] if split else []:
        exact = [part for part in parent.subfolders if part.name == split]
        alike = [part for part in parent.subfolders if kind and split_kind(part.name) == kind]
        for part in exact or (alike if len(alike) == 1 else []):
            yield from (inner.path for inner in part.named(*IMAGE_FOLDERS))
            yield part.path


def tried(folders: Iterable[ImageFolder]) -> str:
    """List folders for a message."""
    return ", ".join(dict.fromkeys(os.path.normpath(folder.path) for folder in folders))


def shown(path: Path | str) -> str:
    """Shorten a path for a note, which reports pass on: `/home/me/set/images` is `set/images`."""
    *folders, name = Path(os.path.abspath(path)).parts
    parts = [name]
    while folders[1:] and (is_structural(parts[0]) or split_kind(parts[0])):
        parts.insert(0, folders.pop())
    return "/".join(parts)


def _shortened(name: str, dropped: int) -> str:
    if not dropped:
        return name.strip().replace("\\", "/").removeprefix("./")
    parts = path_parts(name)
    return "/".join(parts[dropped - 1 :] or parts[-1:])
