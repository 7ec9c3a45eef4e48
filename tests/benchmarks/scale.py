"""Time and memory of everything after the network, on many copies of a real run's evidence.

python -m tests.benchmarks.scale RUN [--images 500 5000] [--labels 100000]
"""

import argparse
import dataclasses
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from PIL import Image

from certify.data.classes import match_classes
from certify.proof.guard import guarded_positions
from certify.proof.threat import parse_patch
from certify.runs.evidence import open_evidence
from certify.runs.metrics import Truth
from tests.support import oracles


def measure(title, *arguments):
    start = perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "certify", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1), title
    print(f"{title}: {perf_counter() - start:.2f} s, {usage.ru_maxrss / 1024:.0f} MB")


def enlarge(run, folder, count):
    folder.mkdir()
    with open_evidence(run) as source, open_evidence(folder, create=True) as target:
        record = source.record()
        samples, hashes = [], []
        for index in range(count):
            original = index % len(record.image_hashes)
            samples.append(
                dataclasses.replace(record.dataset.samples[original], name=f"{index:012}.jpg")
            )
            hashes.append(record.image_hashes[original] if index == original else f"{index:064x}")
            target.save(
                record.pipeline,
                hashes[-1],
                source.passes(record.pipeline, record.image_hashes[original]),
            )
            if record.guard:
                cells = source.objectness(record.guard_key, record.image_hashes[original])
                target.save_objectness(record.guard_key, hashes[-1], cells)
        dataset = dataclasses.replace(record.dataset, samples=samples)
        target.save_record(
            record.model_copy(
                update={"dataset": dataset, "image_hashes": hashes, "available_images": count}
            )
        )


def time_certifier(run):
    with open_evidence(run) as evidence:
        record = evidence.record()
        config = record.config
        match = match_classes(record.dataset, record.names, config.class_map)
        patch = parse_patch(config.threat.patch)
        seconds, guard_seconds = [], []
        for sample, key in zip(record.dataset.samples, record.image_hashes, strict=True):
            start = perf_counter()
            truth, seen = Truth.of(sample, match), evidence.passes(record.pipeline, key).seen
            image_wh, objects = (sample.width, sample.height), truth.object_boxes
            size = patch.size(image_wh)
            oracles.certify(seen, objects, truth.object_labels, config.defense, size, record.names)
            seconds.append(perf_counter() - start)
            if record.guard:
                start = perf_counter()
                cells = evidence.objectness(record.guard_key, key)
                guarded = guarded_positions(cells, record.guard.info.rule, objects, image_wh, size)
                guarded.verdicts(np.ones(len(objects), bool))
                guard_seconds.append(perf_counter() - start)
    print(f"reading and certifying stored evidence: {np.mean(seconds) * 1000:.2f} ms an image")
    if guard_seconds:
        print(f"the same for the guard: {np.mean(guard_seconds) * 1000:.2f} ms an image")


def time_labels(folder, count):
    jpeg = io.BytesIO()
    Image.new("RGB", (640, 480)).save(jpeg, "JPEG")
    for name in ("images", "labels"):
        (folder / name).mkdir()
    for index in range(count):
        (folder / f"images/{index}.jpg").write_bytes(jpeg.getvalue())
        (folder / f"labels/{index}.txt").write_text("0 0.5 0.5 0.2 0.2\n" * 7)
    (folder / "data.yaml").write_text("val: images\nnames: [thing]")
    measure(f"data, {count} YOLO images", "data", folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--images", type=int, nargs="*", default=[100, 500, 5000])
    parser.add_argument("--labels", type=int, default=100_000)
    given = parser.parse_args()
    time_certifier(given.run)
    measure("--help", "--help")
    with tempfile.TemporaryDirectory() as scratch:
        policy = Path(scratch, "policy.yaml")
        policy.write_text("min_certified: {far: 0.2}")
        for count in given.images:
            folder = Path(scratch, str(count))
            enlarge(given.run, folder, count)
            for command, *options in (["report"], ["gate", "--policy", policy], ["verify"]):
                measure(f"{command}, {count} images", command, folder, *options)
            print(
                *(
                    f"{name}: {(folder / name).stat().st_size / 1e6:.1f} MB"
                    for name in ("report.html", "report.json", "evidence.sqlite")
                )
            )
        if given.labels:
            time_labels(Path(scratch), given.labels)


if __name__ == "__main__":
    main()
