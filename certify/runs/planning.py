"""Turning a command's arguments into a checked plan, before the slow work starts."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from certify import __version__
from certify.config import Config
from certify.data.dataset import Dataset
from certify.data.formats import AnyPath, read_dataset
from certify.data.maite import Data, dataset_name, pixel_format_of, read_maite
from certify.defense.kinds import Kinds
from certify.defense.passes import Floors
from certify.deployment import GuardSource, RescorerSource, as_guard, as_rescorer, check_guarded
from certify.errors import InputError
from certify.evaluation.counting import Counted
from certify.evidence.record import RunRecord, guard_key, pipeline_key, rescored_key
from certify.runs.worker import Runner, Setup, Worker
from detectors.loading import Model, as_detector, model_source
from detectors.maite import is_maite_model
from detectors.protocol import LoadOptions, Precision
from detectors.settings import DetectorSettings


@dataclass(frozen=True)
class Selection:
    """The images that a command will run on, and how it counts and groups their objects."""

    dataset: Dataset
    available_images: int  # before `limit` was applied
    limit: int | None
    classes: list[str] | None
    by: list[str]
    metadata: AnyPath | None

    @staticmethod
    def of(
        available: Dataset,
        count: int,
        limit: int | None,
        classes: Sequence[str] | None,
        by: Sequence[str] | None = None,
        metadata: AnyPath | None = None,
    ) -> "Selection":
        """Select the first `limit` images of a dataset that has `count` images, or all of them."""
        dataset = replace(available, samples=available.samples[:limit])
        return Selection(dataset, count, limit, as_list(classes), as_list(by) or [], metadata)


def read_data(
    data: Data, split: str | None, images: AnyPath | None, limit: int | None, folder: Path
) -> tuple[Dataset, int]:
    """Read at least the first `limit` images of a dataset, and count all its images.

    A MAITE dataset is saved under `images`. By default that is next to the run's `folder` and not
    in it, because runs are shared.
    """
    if limit is not None and limit < 1:
        raise InputError("--limit must be at least 1")
    if isinstance(data, str | os.PathLike):
        dataset = read_dataset(data, split, images)
        return dataset, len(dataset.samples)
    if split:
        raise InputError("a MAITE dataset has no splits, so leave out `split`")
    parent = Path(images).expanduser() if images else Path(f"{os.path.abspath(folder)}.data")
    return read_maite(data, parent, limit), len(data)


def with_pixel_format(config: Config, model: Model, data: Data) -> Config:
    """Give a MAITE model the pixel format of its MAITE dataset, unless the config states one."""
    if isinstance(data, str | os.PathLike) or not is_maite_model(model):
        return config
    implied = DetectorSettings(pixel_format=pixel_format_of(data))
    return config.model_copy(update={"detector": implied.updated(config.detector)})


@contextmanager
def open_runner(
    model: Model,
    guard: GuardSource,
    rescorer: RescorerSource,
    config: Config,
    precision: Precision,
    device: str | None,
    ray: str | None,
) -> Iterator[Runner]:
    """Load the networks in this process, or on the Ray cluster at the address `ray`."""
    if ray is None:
        helpers = as_guard(guard, config.defense, device), as_rescorer(rescorer, device)
        yield Worker(as_detector(model, precision, device, config.detector), *helpers, model=model)
        return
    if not (
        isinstance(model, str | os.PathLike)
        and isinstance(guard, str | os.PathLike | None)
        and isinstance(rescorer, str | os.PathLike | None)
    ):
        raise InputError(
            "with `ray`, give the model, the guard and the rescorer as file names, not as loaded "
            "objects"
        )
    check_guarded(guard, config.defense)
    from certify.runs.cluster.runner import on_cluster

    options = LoadOptions(precision, None if device is None else str(device), config.detector)
    with on_cluster(ray, os.fspath(model), guard, rescorer, options) as runner:
        yield runner


def plan(setup: Setup, selection: Selection, config: Config) -> RunRecord:
    """Check that the networks, the data and the config fit together, and describe the run."""
    # A detector that was already loaded brings its own settings, which the run must record.
    config = config.model_copy(update={"detector": setup.settings.updated(config.detector)})
    config, guard = config.settled(setup), setup.guard
    Kinds(config.defense, setup.names)
    record = RunRecord(
        model=setup.source,
        working_folder=os.getcwd(),
        names=setup.names,
        identity=setup.identity,
        view_depth=setup.view_depth,
        family=setup.family,
        config=config,
        floors=Floors.under(config.defense),
        pipeline=rescored_key(
            pipeline_key(setup.identity, setup.names, config.defense), setup.rescorer
        ),
        rescorer=setup.rescorer,
        guard=guard,
        guard_key=guard_key(guard) if guard else "",
        dataset=selection.dataset,
        available_images=selection.available_images,
        limit=selection.limit,
        classes=selection.classes,
        by=selection.by,
        pictures=True,
        version=__version__,
    ).with_metadata(selection.metadata)
    Counted.of(record, config, record.classes).groups(record.by)
    return record


def run_folder(out: AnyPath | None, model: Model, data: Data, split: str | None) -> Path:
    """Return `out`, or a default that is the same for the same command, so a repeat resumes."""
    if out:
        return Path(out).expanduser()
    source = Path(data if isinstance(data, str | os.PathLike) else dataset_name(data)).absolute()
    generic = source.stem in ("data", "_annotations.coco", "annotations")
    words = [
        Path(model_source(model)).stem,
        source.parent.name if generic else source.stem,
        split or "",
    ]
    return Path("reports", re.sub(r"[^\w.]+", "-", "-".join(words)).strip("-."))


def as_list(classes: Sequence[str] | None) -> list[str] | None:
    """Accept one name as well as a sequence of them. No names gives None."""
    return [classes] if isinstance(classes, str) else list(classes) if classes else None
