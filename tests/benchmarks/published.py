"""The defaults against the published method: time, certified recall and precision.

python -m tests.benchmarks.published MODEL.pt DATA
"""

import argparse
import tempfile
from pathlib import Path
from time import perf_counter

import certify
from certify.data.formats import read_dataset
from certify.data.images import ImageFile
from certify.proof.threat import LOCATIONS
from certify.report.text import percent
from detectors import load
from tests.benchmarks.plain_loop import PlainLoop


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data")
    parser.add_argument(
        "--timed", type=int, default=20, help="images that are timed, spread evenly"
    )
    parser.add_argument("--no-recall", action="store_true")
    given = parser.parse_args()
    samples = read_dataset(given.data).samples
    samples = samples[:: max(1, len(samples) // given.timed)][: given.timed]
    images = [ImageFile.read(Path(sample.path)).decode() for sample in samples]

    methods = {"plain loop": PlainLoop(given.model)}
    for precision in ("fp32", "bf16"):
        try:
            methods[f"default, {precision}"] = certify.DefendedDetector(
                load(given.model, precision, "cpu")
            )
        except certify.ModelError as error:
            print(error)
    seconds = dict.fromkeys(methods, 0.0)
    for image in images:  # in turn and from cold, so that drift and warm-up fall on all alike
        for name, method in methods.items():
            start = perf_counter()
            method(image)
            seconds[name] += perf_counter() - start
    for name, total in seconds.items():
        print(f"{name}: {total / len(images):.2f} s an image, {seconds['plain loop'] / total:.1f}x")

    for config in () if given.no_recall else ("default", "objectseeker"):
        with tempfile.TemporaryDirectory() as folder:
            start = perf_counter()
            report = certify.run(given.model, given.data, config=config, out=folder)
            each = (perf_counter() - start) / report.data.images
        recalls = ", ".join(f"{at} {percent(report.certified[at].recall)}" for at in LOCATIONS)
        print(
            f"{config}: {recalls}; precision {percent(report.defended.precision)} "
            f"(plain {percent(report.plain.precision)}); whole run {each:.2f} s an image"
        )


if __name__ == "__main__":
    main()
