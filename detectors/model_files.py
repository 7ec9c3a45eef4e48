"""Finding the local files that a MODEL consists of."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from detectors.errors import blaming
from detectors.model_names import Kind, ModelName, parse_model

_FILES_IN_FOLDER = {
    Kind.HUGGING_FACE: (
        "config.json",
        "*processor_config.json",
        "model*.safetensors*",
        "pytorch_model*.bin*",
    ),
    Kind.OPENVINO: ("*.xml", "*.bin", "metadata.yaml"),
}


class Located(NamedTuple):
    """A model and its local files. Published weights that are not local have no path or files."""

    name: ModelName
    path: Path | None = None
    files: tuple[Path, ...] = ()

    def spec(self, moved: Callable[[Path], Path]) -> str:
        """Return the MODEL argument for a copy in which each file is at `moved(file)`."""
        return str(replace(self.name, location=str(moved(self.path))) if self.path else self.name)


def locate(spec: str, read_by_factory: Iterable[str] = ()) -> Located:
    """Find the files of a model, for example to copy them to another machine.

    Args:
        spec: The MODEL argument.
        read_by_factory: For a factory, the files that it read while it was built.

    Raises:
        ModelError: If `spec` is not a model, or if it names a missing Ultralytics checkpoint.
    """
    with blaming(spec):
        name = parse_model(spec)
        path = name.path
        if name.kind is Kind.CHECKPOINT and not path.is_file():
            from detectors.yolo.checkpoint import find_weights

            path = find_weights(path)  # a published name, which is downloaded if necessary
    if name.kind is Kind.FACTORY:
        path = path.resolve()
        near = (file for file in map(Path, read_by_factory) if _is_near(file, path.parent))
        return Located(name, path, (path, *near))
    path = Path(os.path.abspath(path))
    if path.is_dir():
        patterns = _FILES_IN_FOLDER.get(name.kind, ())
        return Located(name, path, tuple(file for glob in patterns for file in path.glob(glob)))
    if not path.is_file():
        return Located(name)
    if name.kind is Kind.OPENVINO:
        beside = [path.with_suffix(".bin"), path.with_name("metadata.yaml")]
    else:
        beside = [path.with_suffix(".names"), Path(f"{path}.data"), Path(f"{path}_data")]
    return Located(name, path, (path, *filter(Path.is_file, beside)))


def _is_near(file: Path, folder: Path) -> bool:
    """Hidden files are left out, because a library may have read the user's credentials."""
    return any(
        file.is_relative_to(home)
        and not any(part.startswith(".") for part in file.relative_to(home).parts)
        for home in (folder, Path.cwd())
    )
