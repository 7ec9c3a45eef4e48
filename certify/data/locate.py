"""Finding the files that labels refer to, often by paths from another machine."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from certify.data.images import is_image, is_litter
from certify.errors import InputError
from certify.files import read_text, reading


def as_path(written: str) -> Path:
    return Path(written.strip().replace("\\", "/"))


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def children(folder: Path, suffix: str = "") -> list[Path]:
    """The visible entries of `folder` that end with `suffix`, in any case."""
    if not os.path.isdir(folder):
        return []
    with reading(folder):
        names = sorted(os.listdir(folder))
    return [folder / n for n in names if n.lower().endswith(suffix) and not is_litter(n)]


def subfolders(folder: Path) -> list[Path]:
    with reading(folder), os.scandir(folder) as entries:
        names = sorted(entry.name for entry in entries if entry.is_dir())
    return [folder / name for name in names if not is_litter(name)]


def first_existing(candidates: Iterable[Path], missing: str) -> Path:
    tried = list(dict.fromkeys(candidates))
    for candidate in tried:
        if os.path.exists(candidate):
            return candidate
    raise InputError(f"{missing}; tried {', '.join(map(str, tried))}")


def find_images(written: Sequence[str], folders: Sequence[Path], label_file: Path) -> list[Path]:
    """Find all the images by one rule, so that no file is taken from another split.

    The rule is a folder and a number of leading path parts to drop, as few as possible.
    """
    parts = [PurePosixPath(name.strip().replace("\\", "/")).parts or ("",) for name in written]
    folders = list(dict.fromkeys(folders))
    furthest = 0
    for dropped in range(max(map(len, parts), default=1)):
        for folder in folders:
            found = []
            for path in parts:
                image = folder.joinpath(*(path[dropped:] or path[-1:]))
                if not os.path.isfile(image):
                    break
                found.append(image)
            if len(found) == len(parts):
                return found
            furthest = max(furthest, len(found))
    raise InputError(
        f"{label_file}: cannot find the image {written[furthest]!r}; tried under "
        f"{', '.join(map(str, folders))}. Name the picture folder with --images"
    )


def stem_key(name: str) -> str:
    """macOS spells accents in file names otherwise than editors do in text."""
    return unicodedata.normalize("NFC", name)


class Stems:
    """Files by their path without its suffix, for formats that pair labels and images by name."""

    def __init__(self, files: Iterable[Path], root: Path) -> None:
        self._files: dict[str, list[Path]] = defaultdict(list)
        self._used: set[str] = set()
        depth = len(root.parts)
        for path in files:
            self._files[stem_key("/".join([*path.parts[depth:-1], path.stem]))].append(path)

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def unused(self) -> list[Path]:
        """The files that `get` was never asked for."""
        return [paths[0] for stem, paths in self._files.items() if stem not in self._used]

    def get(self, stem: str) -> Path | None:
        stem = stem_key(stem.replace("\\", "/"))
        if stem not in self._files and is_image(stem):
            stem = os.path.splitext(stem)[0]
        self._used.add(stem)
        found = self._files.get(stem, [])
        if len(found) > 1:
            raise InputError(
                f"{found[0]} and {found[1].name} share a name, so their labels are ambiguous"
            )
        return found[0] if found else None
