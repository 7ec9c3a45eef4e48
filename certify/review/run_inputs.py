"""Whether a run is of a given model and dataset. Files are compared by content, never by name."""

import os
from collections.abc import Iterator
from pathlib import Path

from certify.binding import Binding
from certify.data.dataset import Dataset, Sample
from certify.data.formats import AnyPath, read_dataset
from certify.data.images import ImageFile
from certify.data.metadata import with_metadata
from certify.errors import InputError
from certify.evaluation.model import Report
from certify.evaluation.provenance import certified_binding
from certify.evaluation.rerun_model import Rerun
from certify.evidence.origins import recorded_settings
from certify.evidence.record import RunRecord, labels_hash
from certify.evidence.store import open_evidence
from certify.files import file_hash
from certify.review.finished_run import stored_record
from certify.runs.worker import Job, Worker
from detectors.loading import Model, as_detector
from detectors.model_files import locate
from detectors.model_names import Kind
from detectors.protocol import Detector

_IMAGES_RUN_AGAIN = 8


def check_data(
    folder: Path, report: Report, data: AnyPath, split: str | None, images: AnyPath | None
) -> Dataset:
    """Read `data` as the run read its own, and require the same images and labels.

    Returns:
        The dataset.

    Raises:
        InputError: The data cannot be read, or differs from the run's.
    """
    dataset = _read_like_the_run(folder, report, data, split, images)
    if difference := next(_data_differences(report, dataset), None):
        raise InputError(f"{data}: the run is not of this data: {difference}; run again")
    return dataset


def check_attributes(folder: Path, dataset: Dataset, metadata: AnyPath | None) -> None:
    """Require the run's attributes and clips too, since they decide which objects are in scope.

    Args:
        folder: The run's folder. Without evidence in it, only `metadata` is an error.
        dataset: What `check_data` returned.
        metadata: The CSV file that the run must have. None accepts whichever it has.

    Raises:
        InputError: They differ.
    """
    if not (record := stored_record(folder)):
        if metadata:
            raise InputError(f"{folder}: comparing --metadata needs the run's evidence")
        return
    stored = record.dataset
    if metadata:
        dataset = with_metadata(dataset, metadata)
    elif all(label.id is None for sample in stored.samples for label in sample.labels):
        return  # format 1 kept no attributes
    elif record.before_metadata:
        stored = record.before_metadata.restore(stored)
    for now, then in zip(dataset.samples, stored.samples, strict=False):
        if _attributes(now) != _attributes(then):
            raise InputError(
                f"{metadata or dataset.source}: the run is not of this data: the attributes of "
                f"{now.name} differ; run again"
            )


def _attributes(sample: Sample) -> object:
    labels = sorted(sample.labels, key=lambda label: str(label[:3]))
    return sample.attributes, sample.clip, sample.frame, [label.attributes for label in labels]


def check_model(folder: Path, report: Report, model: Model, dataset: Dataset | None) -> None:
    """Require that `model` has the weights that the run certified.

    Args:
        folder: The run's folder.
        report: The run's report.
        model: The model to compare.
        dataset: The run's images, if they have moved. They are read only for a model that
            hashes cannot fully describe.

    Raises:
        InputError: It is another model.
        ModelError: It cannot be loaded.
    """
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else "the given model"
    origin, refusal = report.provenance, f"{name}: the run is not of this model"
    if origin.weights_fully_hashed and (weights_file := _hashed_whole(model)):
        if file_hash(weights_file) != origin.hashes.weights:
            raise InputError(f"{refusal}: the weights differ; run again")
        return
    detector = as_detector(model, settings=recorded_settings(report.config, origin.preprocessing))
    identity = detector.identity
    if identity.weights != origin.hashes.weights:
        raise InputError(f"{refusal}: the weights or the factory's source differ; run again")
    if not identity.complete and not identity.libraries.items() <= origin.versions.items():
        raise InputError(f"{refusal}: a file that the factory reads differs; run again")
    if not (record := stored_record(folder)):
        if not identity.weights:
            raise InputError(f"{name}: without the evidence, it cannot be compared with the run")
        return
    if detector.names != record.names:
        raise InputError(f"{refusal}: the class names differ; run again")
    # No hash covers the weights that native code loads for a factory, so its boxes must decide.
    hashed = identity.complete and origin.weights_fully_hashed
    unsure = not hashed or identity.preprocessing != origin.preprocessing
    if unsure and not _gives_the_stored_boxes(detector, folder, record, dataset or record.dataset):
        raise InputError(f"{refusal}: it gives other boxes than the evidence holds; run again")


def check_rerun_model(
    folder: Path, report: Report, rerun: Rerun, model: Model, dataset: Dataset | None
) -> None:
    """Check that `model` is the one that a rerun has checked. The arguments are as above.

    Raises:
        InputError: It is another model, or one that no hash identifies.
        ModelError: It cannot be loaded.
    """
    ran, certified = rerun.ran, certified_binding(report)
    model_keys = {"weights", "factory_files", "fully_hashed", "preprocessing"}
    is_own = ran.model_dump(include=model_keys) == certified.model_dump(include=model_keys)
    if ran.weights and is_own:
        check_model(folder, report, model, dataset)
        return
    if not ran.fully_hashed:
        raise InputError(
            f"--model: no hash covers all of {rerun.model}, so it cannot be compared with the "
            "rerun. Run the gate straight after `verify --rerun all`, without --model"
        )
    if weights_file := _hashed_whole(model):
        differences = ["the weights differ"] * (file_hash(weights_file) != ran.weights)
    else:
        settings = recorded_settings(report.config, certified.preprocessing)
        detector = as_detector(model, settings=settings)
        given = Binding.of(detector.identity, detector.names, ran.guard, ran.rescorer, ran.config)
        # A model's file does not say in which precision it will be run.
        differences = list(ran.mismatches(given.model_copy(update={"precision": ran.precision})))
    if differences:
        raise InputError(
            f"--model: the rerun is not of this model, but of {rerun.model}: {differences[0]}"
        )


def _hashed_whole(model: Model) -> Path | None:
    """Return the file of an Ultralytics checkpoint, which can be compared without loading it."""
    if not isinstance(model, str | os.PathLike):
        return None
    located = locate(os.fspath(model))
    return located.path if located.name.kind is Kind.CHECKPOINT else None


def _gives_the_stored_boxes(
    detector: Detector, folder: Path, record: RunRecord, dataset: Dataset
) -> bool:
    worker, count = Worker(detector), len(record.image_hashes)
    with open_evidence(folder) as evidence:
        for index in range(0, count, -(-count // _IMAGES_RUN_AGAIN)):
            sample, key = dataset.samples[index], record.image_hashes[index]
            if not os.path.isfile(sample.path):
                raise InputError(
                    f"{sample.path}: no such file; checking this model needs the run's images, "
                    "so give --data too"
                )
            job = Job(sample, key, ImageFile.read(Path(sample.path)), record.config.defense)
            if not worker.agrees(job, evidence.passes(record.pipeline, key)):
                return False
    return True


def _read_like_the_run(
    folder: Path, report: Report, data: AnyPath, split: str | None, images: AnyPath | None
) -> Dataset:
    """Fill in the run's split and image folder, where `data` cannot do without them."""
    splits = [split] if split else list(dict.fromkeys([report.data.split, None]))
    errors = []
    for image_folder in [images] if images else _image_folders(folder, data):
        for name in splits:
            try:
                return read_dataset(data, name, image_folder)
            except InputError as error:
                errors.append(error)
    raise errors[0]


def _image_folders(folder: Path, data: AnyPath) -> Iterator[str | None]:
    yield None
    if not (record := stored_record(folder)):
        return
    # Only for the very path that the run read. A damaged copy must not borrow the run's images.
    source = Path(record.working_folder, record.dataset.source).resolve()
    if source.is_relative_to(Path(data).expanduser().resolve()):
        first = record.dataset.samples[0]
        yield os.path.join(record.working_folder, first.path.removesuffix(first.name))


def _data_differences(report: Report, dataset: Dataset) -> Iterator[str]:
    if (count := len(dataset.samples)) != report.data.available_images:
        yield f"it has {count} images, but the run's data had {report.data.available_images}"
    samples = dataset.samples[: report.data.limit]
    for sample, image in zip(samples, report.images, strict=True):
        if sample.name != image.name:
            yield f"it has the image {sample.name} where the run has {image.name}"
        elif file_hash(Path(sample.path)) != image.sha256:
            yield f"the image {sample.name} differs"
        elif sample.labels_missing and image.status != "labels missing":
            yield f"the label file of {sample.name} is missing"
    if labels_hash(samples) != report.provenance.hashes.labels:
        yield "the labels differ"
