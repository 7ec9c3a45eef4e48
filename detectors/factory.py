"""Detectors that users write themselves, and load as `file.py:factory`."""

import hashlib
import importlib
import sys
import types
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from detectors.detections import Detections
from detectors.errors import ModelError
from detectors.factory_files import content_hash, files_read, is_users, users_files
from detectors.protocol import Crop, Detector, Identity, PlainDetector
from detectors.revisions import adapter_revision

_neighbours: list[str] = []  # the modules that the last factory imported from its folder


class Wrapped(Detector):
    """Adapts a `PlainDetector`, which receives each view without resizing or padding.

    Args:
        plain: The user's detector.
        source_hash: The hash of the factory's name and source code, if there is a factory.
        files: The user's files that the factory read.
    """

    def __init__(
        self, plain: PlainDetector, source_hash: str = "", files: Sequence[str] = ()
    ) -> None:
        names = getattr(plain, "names", None)
        if not callable(plain) or not isinstance(names, list | tuple) or not names:
            raise ModelError("a detector must be callable and have `names`, a list of class names")
        self._plain, self.files = plain, files
        self.source = f"a {type(plain).__name__} object"
        self.names = [str(name) for name in names]
        self.identity = Identity(
            weights=source_hash,
            preprocessing="the detector's own",
            runtime=f"python ({type(plain).__qualname__})",
            device="the detector's own",
            precision="the detector's own",
            libraries=({"factory's files": content_hash(files)[:16]} if source_hash else {})
            | adapter_revision("factory"),
            complete=False,
        )

    def detect(self, crops: Iterable[Crop], floor: float) -> list[Detections]:
        """See `Detector.detect`."""
        return [self._detect_alone(crop) for crop in crops]

    def _detect_alone(self, crop: Crop) -> Detections:
        # One view per call: padding, statistics or a time limit shared across a batch would let
        # an attacked view change a clean one. The copy protects other views from in-place edits.
        results = list(self._plain([crop.pixels.copy()]))
        if len(results) != 1 or len(results[0]) != 3:
            raise ModelError("the detector must return one (boxes, scores, labels) for each image")
        return Detections.of(*results[0]).moved(crop.left, crop.top)


@contextmanager
def _beside(folder: Path) -> Iterator[None]:
    """Let a factory import the modules in its own folder, but not those of an earlier factory."""
    while _neighbours:
        sys.modules.pop(_neighbours.pop(), None)
    sys.path[:] = [str(folder), *(place for place in sys.path if place != str(folder))]
    importlib.invalidate_caches()
    known = set(sys.modules)
    try:
        yield
    finally:
        for name in set(sys.modules) - known:
            source = Path(getattr(sys.modules[name], "__file__", None) or "")
            if source.is_relative_to(folder) and is_users(str(source)):
                _neighbours.append(name)


def run_factory(path: Path, name: str) -> tuple[Any, str, list[str]]:
    """Run the Python file at `path`, and call its function `name` to build a detector.

    Returns:
        The function's result, the hash of its name and source, and the user's files that it read.

    Raises:
        ModelError: If the file or the function is missing.
    """
    if not path.is_file():
        raise ModelError("no such file")
    source = path.read_bytes()
    source_hash = hashlib.sha256(name.encode() + b"\0" + source).hexdigest()
    module = types.ModuleType(f"patchcert_factory_{source_hash[:12]}")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module
    with _beside(path.resolve().parent), files_read() as opened:
        # Run exactly the bytes that were hashed. An import could use an outdated .pyc file.
        exec(compile(source, module.__file__, "exec"), module.__dict__)
        if not callable(factory := getattr(module, name, None)):
            raise ModelError(f"the file defines no function named {name}")
        plain = factory()
    return plain, source_hash, users_files(opened, module)
