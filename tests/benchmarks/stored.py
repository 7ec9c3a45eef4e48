"""Time and memory of everything after the network, on many copies of a real run's evidence.

python -m tests.benchmarks.stored RUN
"""

import dataclasses
import io
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from PIL import Image

from certify.data.classes import match_classes
from certify.data.dataset import Label, Sample
from certify.defense.passes import Passes
from certify.defense.views import ViewBoxes, plan_views
from certify.evaluation.metrics import Truth
from certify.evidence.store import open_evidence
from detectors import Detections
from tests.support import oracles
from tests.support.browser import browser_page

_PARENT = """
import resource, subprocess, sys, time
start = time.perf_counter()
assert subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode in (0, 1)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
wall, cpu = time.perf_counter() - start, used.ru_utime + used.ru_stime
print(f"{wall:.2f} s ({cpu:.2f} s of CPU), {used.ru_maxrss / 1024:.0f} MB")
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


def crowd(run, folder, count=5000):
    """One large image full of objects of one class. Every pass finds as many as it may."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 3900, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(30, 100, (count, 2))])
    found = Detections(boxes, rng.uniform(0.1, 1, count), np.zeros(count, np.int64)).best_first()
    with open_evidence(run) as source, open_evidence(folder, create=True) as target:
        record = source.record()
        views = plan_views(4000, 4000, record.config.defense, None)
        visible = (
            found.take(((found.boxes - rect) * (1, 1, -1, -1) >= 0).all(axis=1))
            for rect in views.rects
        )
        seen = ViewBoxes.gather(views, [part.take(slice(300)) for part in visible])
        target.save(record.pipeline, "0" * 64, Passes(found, seen, 1, 1))
        labels = [Label(record.names[0], tuple(box)) for box in boxes.tolist()]
        samples = [Sample("crowd.jpg", "crowd.jpg", 4000, 4000, labels)]
        dataset = dataclasses.replace(record.dataset, samples=samples, classes=record.names[:1])
        changes = {"dataset": dataset, "image_hashes": ["0" * 64], "available_images": 1}
        target.save_record(record.model_copy(update=changes))


def time_page(page_file):
    """How long the page takes to load, and its table of objects to search and to sort."""
    with browser_page(1280, 800) as page:
        steps = {
            "load": lambda: page.goto(page_file.as_uri()),
            "search": lambda: page.locator("#object-search").fill("far=no 1"),
            "sort": lambda: page.get_by_role("button", name="height").click(),
        }
        for name, step in steps.items():
            start = perf_counter()
            step()
            rows = page.inner_text("#object-count")
            print(f"page, {name}: {perf_counter() - start:.2f} s ({rows})")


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
    print(f"reading and certifying stored evidence: {np.mean(seconds) * 1000:.2f} ms per image")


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


def time_stored(run, scratch):
    (policy := scratch / "policy.yaml").write_text("min_certified: {far: 0.2}")
    time_certifier(run)
    measure("--help", "--help")
    for count in (100, 500, 5000):
        enlarge(run, folder := scratch / str(count), count)
        for command, *options in (["report"], ["gate", "--policy", policy], ["verify"]):
            measure(f"{command}, {count} images", command, folder, *options)
        for name in ("report.html", "report.json", "evidence.sqlite"):
            print(f"{name}: {(folder / name).stat().st_size / 1e6:.1f} MB")
    time_page(folder / "report.html")
    crowd(run, scratch / "crowd")
    for command in ("report", "verify"):
        measure(f"{command}, 5000 objects in one image", command, scratch / "crowd")


def time_all(model, data, scratch):
    measure("run, all images", "run", model, data, "--out", run := scratch / "run")
    time_stored(run, scratch)
    time_labels(scratch, 100_000)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        time_stored(Path(sys.argv[1]), Path(folder))
