"""Two models under the same patch attack on the same images, with paired intervals.

python -m tests.benchmarks.patch_pair FIRST SECOND DATA OUT [--limit N]

Repeat the command to resume.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

from certify.art.classifier import is_right
from certify.art.evaluation import Attack
from certify.art.folders import VALIDATION, read_collection
from certify.art.model_file import load_model
from certify.art.sample import draw_sample


def errors(model, sample, out):
    """Return which images are misclassified under the attack. Each batch's result is saved."""
    parts, name = [], f"{model.identity.sha256[:12]}-{sample.identity().sha256[:12]}"
    for rows, images in sample.batches(model.description.framing):
        saved, labels = out / f"{name}-{rows.start}.npy", sample.labels[rows]
        if not saved.exists():
            rng = np.random.default_rng(rows.start)
            attacked = Attack.named("patch")(model, images, labels, rng)
            np.save(saved, ~is_right(model, attacked, labels).numpy())
        parts.append(np.load(saved))
    return np.concatenate(parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("first", "second", "data", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--limit", type=int, default=1000)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    models = [load_model(path) for path in (given.first, given.second)]
    collection = read_collection(given.data, None, VALIDATION)
    sample = draw_sample(collection, models[0].description.task, given.limit)
    first, second = (errors(model, sample, given.out) for model in models)
    classes = [(sample.labels == label).numpy() for label in sample.labels.unique()]
    for model, wrong in zip(models, (first, second), strict=True):
        print(f"{model.identity.name}: {np.mean([wrong[own].mean() for own in classes]):.1%}")
    print(f"only the first is wrong: {sum(first & ~second)}, the second: {sum(second & ~first)}")
    differences = [first[own].astype(float) - second[own] for own in classes]
    means = [each.mean() for each in differences]
    print(f"difference: {np.mean(means):.1%}")
    error = np.sqrt(sum(stats.sem(each) ** 2 for each in differences)) / len(classes)
    print(
        "95%, paired by image: {:.1%} to {:.1%}".format(
            *stats.norm.interval(0.95, np.mean(means), error)
        )
    )
    # GTSRB has many photos of each sign, so its images are not independent. Its classes are.
    print(
        "95%, paired by class: {:.1%} to {:.1%}".format(
            *stats.ttest_1samp(means, 0).confidence_interval()
        )
    )


if __name__ == "__main__":
    main()
