"""Running the detector over a dataset, and storing the evidence."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from certify.data.images import ImageFile
from certify.evidence.record import RunRecord, pipeline_key
from certify.evidence.store import Evidence
from certify.progress import Progress
from certify.runs.worker import Job, Runner


def collect(runner: Runner, record: RunRecord, evidence: Evidence, progress: Progress) -> RunRecord:
    """Run the networks on each image that has no evidence yet, and return the finished record."""
    samples, pipeline = record.dataset.samples, record.pipeline
    hashes = [ImageFile.read(Path(sample.path)).sha256 for sample in samples]
    images = dict(zip(hashes, samples, strict=True))

    def job(key: str) -> Job:
        return Job(images[key], key, ImageFile.read(Path(images[key].path)), record.config.defense)

    missing = {key for key in images if evidence.find(pipeline, key) is None}
    # No hash covers everything that a custom detector depends on, so check its stored boxes.
    custom = not record.identity.complete
    kept = (key for key in images if custom and key not in missing)
    checks = runner.map(replace(job(key), stored=evidence.passes(pipeline, key)) for key in kept)
    if any(check.stale for check in checks):
        evidence.discard(pipeline)
        missing = set(images)
    unguarded = {
        key
        for key in images
        if record.guard and evidence.find_objectness(record.guard_key, key) is None
    }
    copies = Counter(hashes)
    todo = [key for key in images if key in missing or key in unguarded]
    count = len(samples) - sum(copies[key] for key in todo)
    progress(count, len(samples))
    unrescored = pipeline_key(record.identity, record.names, record.config.defense)
    jobs = (
        replace(
            job(key),
            wants_passes=key in missing,
            to_rescore=evidence.find(unrescored, key) if record.rescorer and not custom else None,
            wants_objectness=key in unguarded,
            check_repeats=custom and key == todo[0],
        )
        for key in todo
    )
    for done in runner.map(jobs):
        if done.passes:
            evidence.save(pipeline, done.key, done.passes)
        if done.objectness:
            evidence.save_objectness(record.guard_key, done.key, done.objectness)
        count += copies[done.key]
        progress(count, len(samples))
    finished_at = datetime.now(UTC).isoformat(timespec="seconds")
    return record.model_copy(update={"image_hashes": hashes, "finished_at": finished_at})
