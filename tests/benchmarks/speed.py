"""Times every detector command and API entry point, beside the plain loop and ART's ObjectSeeker.

python -m tests.benchmarks.speed COCO.json --yolo MODEL... --slow MODEL...

ART is timed if the `benchmark` extra is installed.
"""

import argparse
import json
import tempfile
from collections import Counter
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np
from PIL import Image

import certify
from certify.data.formats import read_dataset
from certify.data.images import ImageFile
from detectors import load
from tests.benchmarks import rivals, stored

SIZES = {"640 px": (640, 360), "4K": (3840, 2160)}
ENTRANTS = [("default", "fp32"), ("default", "bf16"), ("fast", "fp32")]


def seconds(call):
    start = perf_counter()
    call()
    return perf_counter() - start


def race(model, images, rival_lines, entrants):
    """In turn and from cold, so that drift and warm-up fall on all alike."""
    eager, totals, ours = rivals.Eager(model), Counter(), {}
    for config, precision in entrants:
        try:
            detector = load(model, precision, "cpu")
            ours[f"{config}, {precision}"] = certify.DefendedDetector(detector, config)
        except certify.ModelError as error:
            print(error)
    # Every masked pass costs the same, so a few stand for all.
    scale = (4 * rivals.PUBLISHED_LINES + 1) / (4 * rival_lines + 1)
    eager(rivals.planes(rivals.framed(images[0])))
    for number, image in enumerate(images):
        frame = rivals.framed(image)
        totals["plain loop"] += scale * seconds(
            partial(rivals.plain_loop, eager, frame, rival_lines)
        )
        for name, detector in ours.items():
            totals[name] += seconds(partial(detector, image))
        if number == 0 and find_spec("art"):
            art = scale * seconds(rivals.arts_objectseeker(eager, frame, rival_lines))
            print(f"ART, first image: {art:.2f} s, {totals['plain loop'] / art:.1f}x")
    for name, total in totals.items():
        print(f"{name}: {total / len(images):.2f} s an image, {totals['plain loop'] / total:.1f}x")


def rescorer_cost(model, rescorer, images):
    """A frame without the rescorer, then what it adds when deployed and when certifying."""
    plain = certify.DefendedDetector(model, device="cpu")
    rescoring = certify.DefendedDetector(plain.detector, rescorer=rescorer, device="cpu").rescoring
    totals = Counter()
    for image in images:
        start = perf_counter()
        passes = plain.with_passes(image)[1]
        totals["frame"] += perf_counter() - start
        for name, use in (("deployed", rescoring.for_output), ("run", rescoring.for_evidence)):
            totals[name] += seconds(partial(use, image, passes, plain.defense))
    frame = totals.pop("frame")
    print(f"a frame: {frame / len(images):.2f} s")
    for name, total in totals.items():
        print(f"the rescorer adds, {name}: {total / frame:.0%}")


def one_image(folder, pixels, objects):
    """A COCO file in which these `(class, box)` are the labels of one image."""
    folder.mkdir()
    Image.fromarray(pixels).save(folder / "a.jpg", quality=95)
    document = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": name, "name": name} for name in dict(objects)],
        "annotations": [
            {"image_id": 1, "category_id": name, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for name, (x1, y1, x2, y2) in objects
        ],
    }
    (folder / "labels.json").write_text(json.dumps(document))
    return folder / "labels.json"


def entry_points(model, photo, lines, attack_steps, scratch):
    """On one image, labelled with the model's best box, once or a hundred times."""
    config = scratch / "config.yaml"
    config.write_text(f"defense: {{lines: {lines}, base_threshold: 0.1}}")
    detector = load(model, device="cpu")
    for (size, wh), count in zip(SIZES.items(), (1, 100), strict=True):
        pixels, title = cv2.resize(photo, wh), f"{size}, {count} objects"
        boxes, scores, labels = detector([pixels])[0]
        best = detector.names[labels[np.argmax(scores)]], boxes[np.argmax(scores)].tolist()
        data, run = one_image(scratch / size, pixels, [best] * count), scratch / f"run-{count}"
        options, tuned = ("--config", config, "--device", "cpu"), scratch / f"{count}.yaml"
        for command in (
            ("run", model, data, *options, "--out", run),
            (
                "detect",
                model,
                data.with_name("a.jpg"),
                *options,
                "--out",
                scratch / f"seen-{count}",
            ),
            (
                "tune",
                model,
                data,
                *options,
                "--max-precision-loss",
                3,
                "--evidence",
                run,
                "--out",
                tuned,
            ),
            ("verify", run, "--rerun", 1),
            ("attack", run, "--limit", 1, "--steps", attack_steps, "--objects", "all"),
        ):
            stored.measure(f"{command[0]}, {title}", *command)
        for name, call in {
            "DefendedDetector": partial(certify.DefendedDetector(detector, config), pixels),
            "certify.run": partial(
                certify.run, detector, data, config=config, out=scratch / f"api-{count}"
            ),
            "certify.rederive": partial(certify.rederive, run, patch="2%"),
            "certify.tune": partial(
                certify.tune,
                detector,
                data,
                config=config,
                max_precision_loss=3,
                evidence=run,
                out=tuned,
            ),
        }.items():
            print(f"{name}, {title}: {seconds(call):.2f} s")


def rerun(model, data, limit, scratch):
    """`verify --rerun all` beside the run that it checks, each in a new process."""
    run, options = scratch / "run", ("--device", "cpu")
    stored.measure(
        f"run, {limit} images", "run", model, data, *options, "--limit", limit, "--out", run
    )
    stored.measure("verify --rerun all", "verify", run, "--rerun", "all", *options)
    print(f"views run again: {json.loads((run / 'rerun.json').read_text())['views_run']}")


def pipeline(model, rescorer, data, limit, scratch):
    """The commands from a rescored run to its deployment, each in a new process."""
    plain, rescored, tuned = scratch / "plain", scratch / "rescored", scratch / "tuned.yaml"
    image, cpu = read_dataset(data).samples[0], ("--device", "cpu")
    inputs, with_rescorer = (model, data, "--limit", limit, *cpu), ("--rescorer", rescorer)
    tuning = ("--max-precision-loss", 3, "--lines", 20, "--evidence", rescored, "--out", tuned)
    deployed = ("--config", rescored / "certified.yaml", *cpu, "--out", scratch / "seen")
    for title, command in {
        "run": ("run", *inputs, "--out", plain),
        "run --rescorer": ("run", *inputs, *with_rescorer, "--out", rescored),
        "tune --rescorer, from evidence": ("tune", *inputs, *with_rescorer, *tuning),
        "compare": ("compare", plain, rescored, "--out", scratch / "compared"),
        "explain": ("explain", rescored, image.name, "--out", scratch / "explained.png"),
        "verify --rerun all": ("verify", rescored, "--rerun", "all", *cpu),
        "detect --rescorer": ("detect", model, image.path, *with_rescorer, *deployed),
    }.items():
        stored.measure(title, *command)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--yolo", nargs="*", default=[])
    parser.add_argument("--slow", nargs="*", default=[], help="their entry points take one line")
    parser.add_argument("--timed", type=int, default=20, help="images that YOLO is raced on")
    parser.add_argument("--timed-slow", type=int, default=2, help="the same for the slow models")
    parser.add_argument(
        "--only", choices=["race", "entry-points", "rerun", "stored", "rescorer", "pipeline"]
    )
    parser.add_argument("--rescorer", help="a file that `certify rescorer train` wrote")
    parser.add_argument("--rerun-images", type=int, nargs="*", default=[30, 106])
    given = parser.parse_args()
    samples = read_dataset(given.data).samples
    samples = samples[:: max(1, len(samples) // given.timed)][: given.timed]
    images = [ImageFile.read(Path(sample.path)).decode() for sample in samples]
    for model in (*given.yolo, *given.slow):
        print(f"## {model}")
        quick = model in given.yolo
        if given.only in (None, "race"):
            if quick:
                race(model, images, rivals.PUBLISHED_LINES, ENTRANTS)
            else:
                race(model, images[: given.timed_slow], 1, ENTRANTS[:1])
        if quick and given.rescorer and given.only in (None, "rescorer"):
            rescorer_cost(model, given.rescorer, images)
        if quick and given.rescorer and given.only in (None, "pipeline"):
            with tempfile.TemporaryDirectory() as scratch:
                pipeline(model, given.rescorer, given.data, given.timed, Path(scratch))
        if given.only in (None, "entry-points"):
            with tempfile.TemporaryDirectory() as scratch:
                entry_points(model, images[0], *((20, 100) if quick else (1, 1)), Path(scratch))
        for limit in given.rerun_images if quick and given.only in (None, "rerun") else ():
            with tempfile.TemporaryDirectory() as scratch:
                rerun(model, given.data, limit, Path(scratch))
    if given.yolo and given.only in (None, "stored"):
        print("## After the network")
        with tempfile.TemporaryDirectory() as scratch:
            stored.time_all(given.yolo[0], given.data, Path(scratch))


if __name__ == "__main__":
    main()
