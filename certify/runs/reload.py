"""Loading again the model that a run certified."""

import contextlib
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from certify.config import Config
from certify.deployment import DefendedDetector, as_guard
from certify.errors import InputError
from certify.evidence.record import RunRecord, guard_key
from certify.runs.planning import open_detector
from detectors.loading import Model
from detectors.protocol import Detector


def reload_detector(record: RunRecord, model: Model | None, device: str | None = None) -> Detector:
    """From where the run found it, unless `model` says where it is now."""
    named = not model or isinstance(model, str | os.PathLike)
    precision: Any = record.identity.precision if named and record.identity.complete else "fp32"
    with contextlib.nullcontext() if model else _where_it_ran(record):
        return open_detector(model or record.model, precision, device)


def reload_certified(
    record: RunRecord, config: Config, model: Model | None, guard: Path | None, device: str | None
) -> DefendedDetector:
    """Refuses anything but the very pipeline that the certificates are about."""
    detector = reload_detector(record, model, device)
    now, then = (asdict(side) | side.libraries for side in (detector.identity, record.identity))
    if changed := [key for key in then if key != "libraries" and now.get(key) != then[key]]:
        raise InputError(
            f"{detector.source}: not as it was certified ({', '.join(changed)}); run again first"
        )
    watcher = None
    if record.guard:
        with contextlib.nullcontext() if guard else _where_it_ran(record):
            watcher = as_guard(guard or record.guard.source, config.defense, device)
        if watcher and guard_key(watcher.identity) != record.guard_key:
            raise InputError(
                f"{watcher.identity.source}: not the guard that was certified; run again first"
            )
    return DefendedDetector(detector, config, watcher)


def _where_it_ran(record: RunRecord) -> contextlib.AbstractContextManager[None]:
    return contextlib.chdir(record.working_folder if os.path.isdir(record.working_folder) else ".")
