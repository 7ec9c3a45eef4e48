"""What a report was made from."""

from itertools import zip_longest

from certify.binding import Binding, factory_files, names_hash
from certify.config import Config
from certify.data.dataset import Sample
from certify.data.scope import ObjectTable
from certify.data.selectors import parse_scope
from certify.evaluation import model
from certify.evaluation.counting import Counted
from certify.evaluation.file_names import data_name, file_name, public_notes
from certify.evidence.record import RunRecord, config_hash, digest, labels_hash, short_hash
from detectors.boxes import Ints

_USES = {
    "guard": "train or calibrate the guard",
    "rescorer": "train the rescorer",
    "tuning": "tune the config",
}


def describe_data(
    record: RunRecord, config: Config, counted: Counted, classes: list[str] | None, samples: Ints
) -> model.Data:
    """Count the images and objects. `samples` numbers each image's independent sample."""
    dataset, match, scope = record.dataset, counted.match, parse_scope(config.scope)
    table = ObjectTable.of(dataset)
    labelled, seen = dataset.count(), _seen_images(record, config)
    return model.Data(
        images=len(dataset.samples),
        objects=len(counted.objects),
        ignored=sum(len(sample.labels) for sample in dataset.samples) - len(counted.objects),
        background=(counted.image_in_scope & (counted.per_image == 0)).sum(),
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
        clips=len({sample.clip for sample in dataset.samples} - {None}),
        out_of_scope=(~table.select(scope)).sum(),
        lacking=table.lacking(scope),
    )


def _seen_images(record: RunRecord, config: Config) -> dict[str, int]:
    uses = {
        "guard": set(record.guard.info.seen_images if record.guard else ()),
        "rescorer": set(record.rescorer.info.seen_images if record.rescorer else ()),
        "tuning": set((config.tuned_on or "").split()),
    }
    hashes = list(map(short_hash, record.image_hashes))
    counts = {use: sum(key in seen for key in hashes) for use, seen in uses.items()}
    return {use: count for use, count in counts.items() if count}


def describe_origin(record: RunRecord, config: Config, evidence_hash: str) -> model.Provenance:
    """Name the model and the runtime, and hash every input."""
    identity, rescorer = record.identity, None
    if used := record.rescorer:
        source = file_name(used.source)
        rescorer = model.RescorerUsed(source=source, sha256=used.sha256, runtime=used.runtime)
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
            evidence=evidence_hash,
            attributes=digest(list(map(_attributes, record.dataset.samples))),
            class_names=names_hash(record.names),
        ),
        rescorer=rescorer,
        date=str(record.finished_at),
    )


def certified_binding(report: model.Report) -> Binding:
    """Return the deployment that a report's certificates are about."""
    origin = report.provenance
    return Binding(
        weights=origin.hashes.weights or None,
        factory_files=factory_files(origin.versions),
        fully_hashed=origin.weights_fully_hashed,
        class_names=origin.hashes.class_names,
        preprocessing=origin.preprocessing,
        precision=origin.precision,
        guard=report.guard.sha256 if report.guard else None,
        rescorer=origin.rescorer.sha256 if origin.rescorer else None,
        config=origin.hashes.config,
        runtime=origin.runtime,
        device=origin.device,
    )


def _attributes(sample: Sample) -> object:
    of_labels = [label.attributes for label in sample.labels]
    return sample.attributes, sample.clip, sample.frame, of_labels


def describe_images(
    record: RunRecord, counted: Counted, alerts: list[bool]
) -> list[model.ImageResult]:
    """Account for every image. `alerts` has the guard's answer for each, or is empty."""
    columns = record.image_hashes, counted.per_image.tolist(), counted.image_in_scope, alerts
    return [
        model.ImageResult(
            name=sample.name,
            sha256=sha256,
            width=sample.width,
            height=sample.height,
            objects=count,
            status=_status(sample, count, in_scope),
            attributes=sample.attributes,
            clip=sample.clip,
            frame=sample.frame,
            alert=alert,
        )
        for sample, sha256, count, in_scope, alert in zip_longest(counted.samples, *columns)
    ]


def _status(sample: Sample, objects: int, in_scope: bool) -> model.ImageStatus:
    if sample.labels_missing:
        return "labels missing"
    if not in_scope:
        return "out of scope"
    return "evaluated" if objects else "background"
