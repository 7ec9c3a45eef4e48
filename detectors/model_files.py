"""The local files that a MODEL consists of, so that it can be loaded on another machine."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from detectors.factory import Wrapped
from detectors.loading import FACTORY, load


class Located(NamedTuple):
    """MODEL is `before`, `path` and `after`. It has no path if it is a published model's name."""

    before: str
    path: Path | None = None
    after: str = ""
    files: tuple[Path, ...] = ()

    def spec(self, moved: Callable[[Path], Path]) -> str:
        return f"{self.before}{moved(self.path) if self.path else ''}{self.after}"


def locate(spec: str) -> Located:
    before, name, after = "", spec, ""
    if factory := FACTORY.fullmatch(spec):
        name, after = factory[1], f":{factory[2]}"
    elif spec.startswith(("torchvision:", "hf:")):
        before, separator, name = spec.partition(":" if spec.startswith("hf:") else "@")
        before += separator
    path = Path(os.path.abspath(Path(name).expanduser()))
    if not name or not path.exists():
        return Located(spec)
    if factory:
        path = path.resolve()
        return Located(before, path, after, (path, *_read_by_factory(spec, path.parent)))
    beside = path.with_suffix(".names"), Path(f"{path}.data"), Path(f"{path}_data")
    files = path.iterdir() if path.is_dir() else (path, *beside)
    return Located(before, path, after, tuple(filter(Path.is_file, files)))


def _read_by_factory(spec: str, folder: Path) -> list[Path]:
    """Only those near it, and no hidden ones: a library may have read the user's credentials."""
    detector = load(spec)
    assert isinstance(detector, Wrapped)
    return [
        path
        for path in map(Path, detector.files)
        for home in (folder, Path.cwd())
        if path.is_relative_to(home)
        and not any(part.startswith(".") for part in path.relative_to(home).parts)
    ]
