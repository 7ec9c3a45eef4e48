"""The local files that a MODEL consists of, so that it can be loaded on another machine."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from detectors.errors import blaming
from detectors.loading import FACTORY, is_yolo

_PRETRAINED = (
    "config.json",
    "*processor_config.json",
    "model*.safetensors*",
    "pytorch_model*.bin*",
)


class Located(NamedTuple):
    """MODEL is `before`, `path` and `after`. It has no path if it names a published model."""

    before: str
    path: Path | None = None
    after: str = ""
    files: tuple[Path, ...] = ()

    def spec(self, moved: Callable[[Path], Path]) -> str:
        return f"{self.before}{moved(self.path) if self.path else ''}{self.after}"


def locate(spec: str, read_by_factory: Iterable[str] = ()) -> Located:
    if factory := FACTORY.fullmatch(spec):
        path = Path(factory[1]).expanduser().resolve()
        near = (file for file in map(Path, read_by_factory) if _is_near(file, path.parent))
        return Located("", path, f":{factory[2]}", (path, *near))
    if spec.startswith("hf:"):
        folder = _absolute(spec.removeprefix("hf:"))
        files = tuple(file for pattern in _PRETRAINED for file in folder.glob(pattern))
        return Located("hf:", folder, "", files) if folder.is_dir() else Located(spec)
    before, name = "", spec
    if spec.startswith("torchvision:"):
        builder, _, name = spec.partition("@")
        before = f"{builder}@"
    elif is_yolo(spec) and not _absolute(spec).is_file():
        from detectors.yolo.checkpoint import find_weights

        with blaming(spec):  # a published name can stand for a file here
            name = str(find_weights(Path(spec).expanduser()))
    if not (path := _absolute(name)).is_file():
        return Located(spec)
    beside = path.with_suffix(".names"), Path(f"{path}.data"), Path(f"{path}_data")
    return Located(before, path, "", (path, *filter(Path.is_file, beside)))


def _absolute(name: str) -> Path:
    return Path(os.path.abspath(Path(name).expanduser()))


def _is_near(file: Path, folder: Path) -> bool:
    """And not hidden: a library may have read the user's credentials."""
    return any(
        file.is_relative_to(home)
        and not any(part.startswith(".") for part in file.relative_to(home).parts)
        for home in (folder, Path.cwd())
    )
