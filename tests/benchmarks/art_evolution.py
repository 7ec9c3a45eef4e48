"""What the evolved trees add to the three fixed maps of Brain Programming.

python -m tests.benchmarks.art_evolution DATA MODEL...
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from certify.art.brain.classifier import describe
from certify.art.brain.svm import fit_svm
from certify.art.folders import TRAINING, VALIDATION, read_collection
from certify.art.model_file import load_model
from certify.art.sample import draw_sample

FIXED_VALUES = 3 * 66  # the descriptor ends with intensity and the two opponent colours


def described(about, collection):
    sample = draw_sample(collection, about.task, None)
    batches = sample.batches(about.framing)
    parts = [describe(about.program, about.pooling, images) for _, images in batches]
    return sample, np.concatenate(parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    given, rows = parser.parse_args(), []
    splits = [read_collection(given.data, None, usual) for usual in (TRAINING, VALIDATION)]
    print("model | whole descriptor | fixed maps only")
    for file in given.models:
        about, row = load_model(file).description, []
        (train, known), (val, unknown) = (described(about, split) for split in splits)
        for columns in (slice(None), slice(-FIXED_VALUES, None)):
            scores = fit_svm(known[:, columns], train.labels.numpy()).scores(unknown[:, columns])
            row.append(val.balanced(torch.from_numpy(scores.argmax(1)) == val.labels))
        rows.append(row)
        print(file.name, *(f"{value:.1%}" for value in row), sep=" | ", flush=True)
    print("mean", *(f"{value:.1%}" for value in np.mean(rows, axis=0)), sep=" | ")


if __name__ == "__main__":
    main()
