"""From what the user typed to a checked job. Whatever can refuse does so before the long part."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from certify import __version__
from certify.config import Config
from certify.data.classes import match_classes
from certify.data.dataset import Dataset
from certify.data.formats import AnyPath
from certify.defense.kinds import Kinds
from certify.defense.passes import Floors
from certify.defense.settings import Defense
from certify.deployment import GuardSource, as_guard, check_guarded
from certify.errors import InputError
from certify.evidence.record import RunRecord, check_patch_fits, guard_key, pipeline_key
from certify.runs.worker import Runner, Setup, Worker
from detectors.loading import Model, as_detector, load
from detectors.protocol import Detector, Precision


def choose_images(available: Dataset, limit: int | None, config: Config) -> Dataset:
    if limit is not None and limit < 1:
        raise InputError("--limit must be at least 1")
    dataset = replace(available, samples=available.samples[:limit])
    check_patch_fits(config, dataset)
    return dataset


def open_detector(model: Model, precision: Precision, device: str | None) -> Detector:
    if isinstance(model, str | os.PathLike):
        return load(model, precision, device)
    if precision != "fp32" or device is not None:
        raise InputError(
            "a loaded detector keeps its own precision and device; give them to `load`"
        )
    return as_detector(model)


@contextmanager
def open_runner(
    model: Model,
    guard: GuardSource,
    defense: Defense,
    precision: Precision,
    device: str | None,
    ray: str | None,
) -> Iterator[Runner]:
    """The networks, loaded here or on the Ray cluster at that address."""
    if ray is None:
        watcher = as_guard(guard, defense, device)
        yield Worker(open_detector(model, precision, device), watcher)
        return
    if not isinstance(model, str | os.PathLike) or not isinstance(guard, str | os.PathLike | None):
        raise InputError("a cluster loads its own copies, so name the model and the guard")
    check_guarded(guard, defense)
    from certify.runs.cluster.runner import on_cluster

    with on_cluster(
        ray, os.fspath(model), Path(guard) if guard else None, precision, device
    ) as runner:
        yield runner


def plan(
    setup: Setup,
    dataset: Dataset,
    config: Config,
    *,
    available_images: int,
    limit: int | None,
    classes: Sequence[str] | None,
    pictures: bool = False,
) -> RunRecord:
    config, guard = config.settled(setup.view_depth), setup.guard
    match_classes(dataset, setup.names, config.class_map, as_list(classes))
    Kinds(config.defense, setup.names)
    return RunRecord(
        model=setup.source,
        working_folder=os.getcwd(),
        names=setup.names,
        identity=setup.identity,
        view_depth=setup.view_depth,
        config=config,
        floors=Floors.under(config.defense),
        pipeline=pipeline_key(setup.identity, setup.names, config.defense),
        guard=guard,
        guard_key=guard_key(guard) if guard else "",
        dataset=dataset,
        available_images=available_images,
        limit=limit,
        classes=as_list(classes),
        pictures=pictures,
        version=__version__,
    )


def run_folder(out: AnyPath | None, model: Model, data: AnyPath, split: str | None) -> Path:
    """The default is the same for the same command, so that repeating it resumes."""
    if out:
        return Path(out).expanduser()
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else as_detector(model).source
    source = Path(data).absolute()
    generic = source.stem in ("data", "_annotations.coco", "annotations")
    words = [Path(name).stem, source.parent.name if generic else source.stem, split or ""]
    return Path("reports", re.sub(r"[^\w.]+", "-", "-".join(words)).strip("-."))


def as_list(classes: Sequence[str] | None) -> list[str] | None:
    return [classes] if isinstance(classes, str) else list(classes) if classes else None
