"""How white margins change a painting classifier's recall.

python -m tests.benchmarks.art_margins ART MODEL...

ART has the splits `val` and `louvre`. Each MODEL was trained with `--positive painting`.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from certify.art.evaluation import evaluate
from certify.art.folders import Collection
from certify.art.model_file import load_model
from certify.data.images import ImageFile, list_images


def padded_to_a_square(pixels):
    missing = max(pixels.shape[:2]) - np.array(pixels.shape[:2])
    widths = [(count // 2, count - count // 2) for count in missing]
    return np.pad(pixels, [*widths, (0, 0)], constant_values=255)


def recall(model, framing, images):
    answers = model.scores(torch.stack([framing(pixels) for pixels in images])).argmax(1)
    return f"{int(answers.sum())} of {len(images)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("art", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    given = parser.parse_args()
    val, louvre = (
        [ImageFile.read(path).decode() for path in list_images(given.art / split / "painting")]
        for split in ("val", "louvre")
    )
    padded = [padded_to_a_square(pixels) for pixels in val]
    print("model | balanced accuracy on val | val | val, padded | louvre | louvre, cropped")
    for file in given.models:
        model = load_model(file)
        framing = model.description.framing
        accuracy = evaluate(model, Collection.read(given.art / "val")).accuracy
        recalls = [recall(model, framing, images) for images in (val, padded, louvre)]
        recalls.append(recall(model, replace(framing, trim_margins=True), louvre))
        print(file.name, f"{accuracy:.1%}", *recalls, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
