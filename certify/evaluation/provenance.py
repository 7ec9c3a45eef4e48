"""What a report was made from."""

from itertools import zip_longest

from certify.config import Config
from certify.data.classes import ClassMatch
from certify.evaluation import model
from certify.evaluation.assessment import Assessment
from certify.evaluation.file_names import data_name, file_name, public_notes
from certify.evidence.record import RunRecord, config_hash, digest, labels_hash, short_hash
from detectors.boxes import Ints

_USES = {"guard": "train or calibrate the guard", "tuning": "tune the config"}


def describe_data(
    record: RunRecord,
    config: Config,
    match: ClassMatch,
    classes: list[str] | None,
    found: Assessment,
    samples: Ints,
) -> model.Data:
    """Count the images and objects. `samples` numbers each image's independent sample."""
    dataset = record.dataset
    labelled, seen = dataset.count(), _seen_images(record, config)
    return model.Data(
        images=len(dataset.samples),
        objects=len(found.image),
        ignored=sum(len(sample.labels) for sample in dataset.samples) - len(found.image),
        background=len(dataset.samples) - len(set(found.image.tolist())),
        missing_labels=sum(sample.labels_missing for sample in dataset.samples),
        format=dataset.format,
        source=data_name(record),
        split=dataset.split,
        available_images=record.available_images,
        limit=record.limit,
        classes=classes,
        class_mapping={
            name: record.names[match.labels[name]] if name in match.counted else None
            for name in dataset.classes
            if name in match.counted or labelled[name]
        },
        notes=public_notes(record),
        overlaps=[
            f"{count} of these images were also used to {_USES[use]}, so these results are "
            "probably too optimistic."
            for use, count in seen.items()
        ],
        seen_images=seen,
        distinct_images=len(set(record.image_hashes)),
        samples=samples.max() + 1,
    )


def _seen_images(record: RunRecord, config: Config) -> dict[str, int]:
    uses = {
        "guard": set(record.guard.info.seen_images if record.guard else ()),
        "tuning": set((config.tuned_on or "").split()),
    }
    hashes = list(map(short_hash, record.image_hashes))
    counts = {use: sum(key in seen for key in hashes) for use, seen in uses.items()}
    return {use: count for use, count in counts.items() if count}


def describe_origin(record: RunRecord, config: Config, found: Assessment) -> model.Provenance:
    """Name the model and the runtime, and hash every input."""
    identity = record.identity
    return model.Provenance(
        model=file_name(record.model),
        preprocessing=identity.preprocessing,
        runtime=identity.runtime,
        device=identity.device,
        precision=identity.precision,
        weights_fully_hashed=identity.complete,
        versions={"patchcert": record.version, **identity.libraries},
        hashes=model.Hashes(
            weights=identity.weights,
            images=digest(record.image_hashes),
            labels=labels_hash(record.dataset.samples),
            config=config_hash(config),
            evidence=found.evidence_hash,
        ),
        date=str(record.finished_at),
    )


def describe_images(record: RunRecord, found: Assessment, objects: Ints) -> list[model.ImageResult]:
    """Account for every image. `objects` is the number of counted objects in each."""
    alerts = [image.alert for image in found.guard]
    return [
        model.ImageResult(
            name=sample.name,
            sha256=sha256,
            width=sample.width,
            height=sample.height,
            objects=count,
            status="labels missing"
            if sample.labels_missing
            else "evaluated"
            if count
            else "background",
            alert=alert,
        )
        for sample, sha256, count, alert in zip_longest(
            record.dataset.samples, record.image_hashes, objects.tolist(), alerts
        )
    ]
