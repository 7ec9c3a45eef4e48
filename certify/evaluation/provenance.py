"""What a report was made from."""

from itertools import zip_longest

from certify.config import Config
from certify.data.classes import ClassMatch
from certify.evaluation import model
from certify.evaluation.assessment import Assessment
from certify.evidence.record import RunRecord, digest, short_hash
from detectors.boxes import Ints


def describe_data(
    record: RunRecord,
    config: Config,
    match: ClassMatch,
    classes: list[str] | None,
    found: Assessment,
) -> model.Data:
    dataset = record.dataset
    labelled = dataset.count()
    return model.Data(
        images=len(dataset.samples),
        objects=len(found.image),
        ignored=sum(len(sample.labels) for sample in dataset.samples) - len(found.image),
        background=len(dataset.samples) - len(set(found.image.tolist())),
        missing_labels=sum(sample.labels_missing for sample in dataset.samples),
        format=dataset.format,
        source=dataset.source,
        split=dataset.split,
        available_images=record.available_images,
        limit=record.limit,
        classes=classes,
        class_mapping={
            name: record.names[match.labels[name]] if name in match.counted else None
            for name in dataset.classes
            if name in match.counted or labelled[name]
        },
        notes=dataset.notes,
        overlaps=_overlaps(record, config),
    )


def _overlaps(record: RunRecord, config: Config) -> list[str]:
    uses = {
        "train or calibrate the guard": set(record.guard.info.seen_images if record.guard else ()),
        "tune the config": set((config.tuned_on or "").split()),
    }
    counts = {
        use: sum(short_hash(key) in seen for key in record.image_hashes)
        for use, seen in uses.items()
    }
    return [
        f"{count} of these images were used to {use}, so the figures flatter it."
        for use, count in counts.items()
        if count
    ]


def describe_origin(record: RunRecord, config: Config, found: Assessment) -> model.Provenance:
    identity, samples = record.identity, record.dataset.samples
    return model.Provenance(
        model=record.model,
        preprocessing=identity.preprocessing,
        runtime=identity.runtime,
        device=identity.device,
        precision=identity.precision,
        weights_fully_hashed=identity.complete,
        versions={"patchcert": record.version, **identity.libraries},
        hashes=model.Hashes(
            weights=identity.weights,
            images=digest(record.image_hashes),
            labels=digest([(sample.name, sorted(sample.labels, key=str)) for sample in samples]),
            config=digest(config.model_dump()),
            evidence=found.evidence_hash,
        ),
        date=str(record.finished_at),
    )


def describe_images(record: RunRecord, found: Assessment, objects: Ints) -> list[model.ImageResult]:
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
