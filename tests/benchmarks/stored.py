"""Time and memory of everything after the network, on many copies of a real run's evidence."""

import dataclasses
import io
import subprocess
import sys
from time import perf_counter

import numpy as np
from PIL import Image

from certify.data.classes import match_classes
from certify.evaluation.metrics import Truth
from certify.evidence.store import open_evidence
from tests.support import oracles

_PARENT = """
import resource, subprocess, sys, time
start = time.perf_counter()
assert subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode in (0, 1)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(f"{time.perf_counter() - start:.2f} s, {peak / 1024:.0f} MB")
"""


def measure(title, *arguments):
    # Through a small parent, since a child's peak memory starts at its parent's.
    command = [sys.executable, "-c", _PARENT, sys.executable, "-m", "certify", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    print(f"{title}: {done.stdout.strip()}")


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
        patch = config.threat.shape
        seconds = []
        for sample, key in zip(record.dataset.samples, record.image_hashes, strict=True):
            start = perf_counter()
            truth, seen = Truth.of(sample, match), evidence.passes(record.pipeline, key).seen
            image_wh, objects = (sample.width, sample.height), truth.object_boxes
            size = patch.size(image_wh)
            oracles.certify(seen, objects, truth.object_labels, config.defense, size, record.names)
            seconds.append(perf_counter() - start)
    print(f"reading and certifying stored evidence: {np.mean(seconds) * 1000:.2f} ms an image")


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


def time_all(model, data, scratch):
    run, policy = scratch / "run", scratch / "policy.yaml"
    policy.write_text("min_certified: {far: 0.2}")
    measure("run, all images", "run", model, data, "--out", run)
    time_certifier(run)
    measure("--help", "--help")
    for count in (100, 500, 5000):
        enlarge(run, folder := scratch / str(count), count)
        for command, *options in (["report"], ["gate", "--policy", policy], ["verify"]):
            measure(f"{command}, {count} images", command, folder, *options)
        for name in ("report.html", "report.json", "evidence.sqlite"):
            print(f"{name}: {(folder / name).stat().st_size / 1e6:.1f} MB")
    time_labels(scratch, 100_000)
