"""Reloading the model that a run certified."""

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
    """Load the run's detector from its original path, or from `model` if that is given."""
    named = not model or isinstance(model, str | os.PathLike)
    precision: Any = record.identity.precision if named and record.identity.complete else "fp32"
    with contextlib.nullcontext() if model else _where_it_ran(record):
        return open_detector(model or record.model, precision, device)


def reload_certified(
    record: RunRecord, config: Config, model: Model | None, guard: Path | None, device: str | None
) -> DefendedDetector:
    """Load the run's defended detector. Raises InputError if any part differs from the run's."""
    detector = reload_detector(record, model, device)
    now, then = (asdict(side) | side.libraries for side in (detector.identity, record.identity))
    if changed := [key for key in then if key != "libraries" and now.get(key) != then[key]]:
        raise InputError(
            f"{detector.source}: not as it was certified ({', '.join(changed)}); run again first"
        )
    loaded_guard = None
    if record.guard:
        with contextlib.nullcontext() if guard else _where_it_ran(record):
            loaded_guard = as_guard(guard or record.guard.source, config.defense, device)
        if loaded_guard and guard_key(loaded_guard.identity) != record.guard_key:
            raise InputError(
                f"{loaded_guard.identity.source}: not the guard that was certified; run again first"
            )
    return DefendedDetector(detector, config, loaded_guard)


def _where_it_ran(record: RunRecord) -> contextlib.AbstractContextManager[None]:
    return contextlib.chdir(record.working_folder if os.path.isdir(record.working_folder) else ".")
