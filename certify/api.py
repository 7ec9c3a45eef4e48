"""`certify run` and `certify report` as functions."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from certify import __version__
from certify.config import ConfigSource, load_config
from certify.data.classes import match_classes
from certify.data.formats import AnyPath, read_dataset
from certify.defense.detector import GuardSource, as_guard
from certify.defense.kinds import Kinds
from certify.defense.passes import Floors
from certify.errors import InputError
from certify.report.derive import derive
from certify.report.model import Report
from certify.report.outputs import check_unclaimed, remove_outputs, write_outputs
from certify.runs.collect import Progress, collect
from certify.runs.evidence import open_evidence
from certify.runs.folder import holding, mark_attempt
from certify.runs.record import RunRecord, check_patch_fits, guard_key, pipeline_key
from detectors.loading import Model, as_detector, load
from detectors.protocol import Precision


def run(
    model: Model,
    data: AnyPath,
    *,
    split: str | None = None,
    images: AnyPath | None = None,
    config: ConfigSource = None,
    guard: GuardSource = None,
    patch: str | None = None,
    classes: Sequence[str] | None = None,
    limit: int | None = None,
    precision: Precision = "fp32",
    device: str | None = None,
    out: AnyPath | None = None,
    pictures: bool = True,
    progress: Progress = lambda done, total: None,
) -> Report:
    """Certify `model` on `data`, and write the evidence and the reports to `out`.

    Images whose evidence `out` already holds are not run again.
    """
    source = os.fspath(model) if isinstance(model, str | os.PathLike) else as_detector(model).source
    folder = Path(out).expanduser() if out else default_folder(source, data, split)
    check_unclaimed(folder)
    mark_attempt(folder)
    settings = load_config(config).for_report(patch)
    if limit is not None and limit < 1:
        raise InputError("--limit must be at least 1")
    available = read_dataset(data, split, images)
    dataset = replace(available, samples=available.samples[:limit])
    check_patch_fits(settings, dataset)
    watcher = as_guard(guard, settings.defense, device)
    if isinstance(model, str | os.PathLike):
        detector = load(model, precision, device)
    elif precision != "fp32" or device is not None:
        raise InputError(
            "a loaded detector keeps its own precision and device; give them to `load`"
        )
    else:
        detector = as_detector(model)
    record = RunRecord(
        model=detector.source,
        working_folder=os.getcwd(),
        names=detector.names,
        identity=detector.identity,
        config=settings,
        floors=Floors.under(settings.defense),
        pipeline=pipeline_key(detector.identity, detector.names, settings.defense),
        guard=watcher.identity if watcher else None,
        guard_key=guard_key(watcher.identity) if watcher else "",
        dataset=dataset,
        available_images=len(available.samples),
        limit=limit,
        classes=_as_list(classes),
        pictures=pictures,
        version=__version__,
    )
    # Both can refuse, so they come before the long part.
    match_classes(dataset, record.names, settings.class_map, record.classes)
    Kinds(settings.defense, record.names)
    with holding(folder), open_evidence(folder, create=True) as evidence:
        # If this run stops early, no earlier report may be left to pass a gate.
        remove_outputs(folder)
        collect(detector, watcher, record, evidence, progress)
        record = evidence.record()
        report = derive(evidence, record, settings, record.classes)
        write_outputs(folder, report, record.dataset if pictures else None)
    return report


def rederive(
    run: AnyPath,
    *,
    config: ConfigSource = None,
    patch: str | None = None,
    classes: Sequence[str] | None = None,
    pictures: bool | None = None,
) -> Report:
    """Write a run's reports again from its evidence. What is not given is as the run had it."""
    folder = Path(run).expanduser()
    with open_evidence(folder) as evidence, holding(folder):
        record = evidence.record()
        settings = load_config(record.config if config is None else config).for_report(patch)
        report = derive(evidence, record, settings, _as_list(classes) or record.classes)
        if pictures is not None and pictures != record.pictures:
            # Remembered, so that a later report does not bring confidential pictures back.
            record = record.model_copy(update={"pictures": pictures})
            evidence.save_record(record)
        write_outputs(folder, report, record.dataset if record.pictures else None)
    return report


def default_folder(model: str, data: AnyPath, split: str | None) -> Path:
    """The same for the same command, so that repeating it resumes."""
    source = Path(data).absolute()
    data_name = (
        source.parent.name
        if source.stem in ("data", "_annotations.coco", "annotations")
        else source.stem
    )
    words = [Path(model).stem, data_name, split or ""]
    return Path("reports", re.sub(r"[^\w.]+", "-", "-".join(words)).strip("-."))


def _as_list(classes: Sequence[str] | None) -> list[str] | None:
    return [classes] if isinstance(classes, str) else list(classes) if classes else None
