"""The peak memory of `certify art train cnn`, through reading the images and the first steps.

python -m tests.benchmarks.art_memory FOLDER [--images N]

It needs Linux, and 150 kB of disk space per image in FOLDER.
"""

import argparse
import resource
import tempfile
from contextlib import suppress
from pathlib import Path

from certify.art.folders import Collection
from certify.art.recipe import load_recipe
from certify.art.training import train_cnn
from certify.cli.art.options import DEFAULT_BACKBONE
from certify.progress import unwatched
from certify.training import loop
from tests.support.gallery import make_gallery

STEPS = 8


def stop_early(done, total):
    if done == STEPS:
        raise KeyboardInterrupt


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=50_000)
    given = parser.parse_args()
    loop.SECONDS_BETWEEN_CHECKPOINTS = 0  # writing one takes memory too
    with tempfile.TemporaryDirectory(dir=given.folder.absolute()) as name:
        data = make_gallery(Path(name), [("train", 1)]) / "train"
        originals = sorted(data.glob("*/0.png"))
        for number in range(len(originals), given.images):
            original = originals[number % len(originals)]
            original.with_stem(str(number)).symlink_to(original)
        with suppress(KeyboardInterrupt):
            train_cnn(
                Collection.read(data),
                None,
                DEFAULT_BACKBONE,
                load_recipe("cnn"),
                Path(name, "model"),
                stages=lambda stage: stop_early if stage == "steps" else unwatched,
            )
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{given.images} images: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
