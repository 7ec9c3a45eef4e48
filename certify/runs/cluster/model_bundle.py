"""Sending the networks to a worker that shares no disk with this machine."""

import contextlib
import os
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from certify.data.formats import AnyPath
from certify.defense.settings import Defense
from certify.deployment import as_guard, as_rescorer
from certify.files import reading, write_whole
from certify.runs.worker import Worker
from detectors.factory import Wrapped
from detectors.loading import as_detector
from detectors.model_files import Located, locate
from detectors.model_names import Kind
from detectors.protocol import LoadOptions


@dataclass(frozen=True)
class ModelBundle:
    """The files and settings that a worker needs to load the networks."""

    source: str
    model: Located
    guard: Path | None
    rescorer: Path | None
    options: LoadOptions
    working_folder: Path
    contents: dict[Path, bytes]
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @staticmethod
    def pack(
        model: str,
        factory: Wrapped | None,
        guard: AnyPath | None,
        rescorer: AnyPath | None,
        options: LoadOptions,
    ) -> "ModelBundle":
        """Read the files of the model, the guard and the rescorer into memory."""
        located, contents = locate(model, factory.files if factory else ()), {}
        guard_file, rescorer_file = (
            Path(os.path.abspath(os.path.expanduser(path))) if path else None
            for path in (guard, rescorer)
        )
        for path in (*located.files, *filter(None, [guard_file, rescorer_file])):
            with reading(path):
                contents[path] = path.read_bytes()
        return ModelBundle(model, located, guard_file, rescorer_file, options, Path.cwd(), contents)

    def unpack(self, root: Path) -> Worker:
        """Write the files under `root`, with their original layout, and load the networks."""

        def here(path: Path) -> Path:
            return root / path.relative_to(path.anchor)

        for path, content in self.contents.items():
            write_whole(here(path), content)
        here(self.working_folder).mkdir(parents=True, exist_ok=True)
        options = self.options
        with contextlib.chdir(here(self.working_folder)):
            # A factory picks its own device. For it, --device only selects the kind of worker.
            device = None if self.model.name.kind is Kind.FACTORY else options.device
            model = self.model.spec(here)
            detector = as_detector(model, options.precision, device, options.settings)
            guard = as_guard(here(self.guard), Defense(), options.device) if self.guard else None
            rescorer = as_rescorer(here(self.rescorer), options.device) if self.rescorer else None
        detector.source = self.source
        if guard:
            guard.identity = guard.identity.model_copy(update={"source": str(self.guard)})
        if rescorer:
            rescorer.identity = rescorer.identity.model_copy(update={"source": str(self.rescorer)})
        return Worker(detector, guard, rescorer, model)
