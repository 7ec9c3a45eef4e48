import random
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import ndimage
from sklearn.svm import SVC

from certify.art.brain import breeding, cortex, svm
from certify.art.brain.classifier import describe
from certify.art.brain.evolution import train_brain
from certify.art.brain.operators import OPERATORS
from certify.art.brain.pooling import POOLING, summary, texture
from certify.art.brain.program import MAX_DEPTH, Program, depth, formula
from certify.art.brain.workers import describing
from certify.art.folders import Collection
from certify.art.model_file import load_model
from certify.art.pixels import Framing, read_images


def programs(count):
    random.seed(1)
    return breeding.first_generation(count)


def test_a_tree_computes_its_formula():
    tree = ("sub", "div", "R", "2", "root", "absdiff", "G_x", "0.5")
    assert formula(tree) == "(R / 2) - root(abs(G_x - 0.5))"
    red, green = np.random.default_rng(0).random((2, 2, 9, 9), np.float32)
    slope = ndimage.correlate1d(green, [-0.5, 0, 0.5], axis=2, mode="mirror")
    expected = red / 2 - np.sqrt(np.abs(slope - 0.5))
    assert cortex.run(tree, {"R": red, "G": green}) == pytest.approx(expected, abs=1e-3)


def test_the_skeleton_is_what_each_erosion_loses_to_an_opening():
    shape = np.pad(ndimage.gaussian_filter(np.random.default_rng(0).random((30, 30)), 2) > 0.5, 2)
    expected, left = np.zeros_like(shape), shape
    while left.any():
        expected |= left & ~ndimage.binary_opening(left)
        left = ndimage.binary_erosion(left)
    assert (OPERATORS["skeleton"].apply(shape[None].astype(np.float32))[0] == expected).all()


def test_an_image_has_one_finite_descriptor_whatever_its_batch_cache_or_process():
    images = np.random.default_rng(0).integers(256, size=(11, 64, 64, 3), dtype=np.uint8)
    images[0], images[1] = 0, 255
    planes, tried = torch.from_numpy(images).permute(0, 3, 1, 2), programs(12)
    tried += breeding.next_generation(tried, [0.5] * len(tried))
    with describing(images, cores=2, population=12) as described:
        for program, shared in zip(tried, described(tried), strict=True):
            alone = np.concatenate([describe(program, POOLING, image[None]) for image in planes])
            assert shared.shape == (11, 456) and np.isfinite(shared).all()
            assert np.array_equal(shared, alone)


def test_a_model_of_format_1_keeps_its_descriptor():
    stored = load_model(Path(__file__).parents[1] / "evidence/format1/brain.safetensors")
    blocks = np.random.default_rng(0).integers(256, size=(1, 3, 7, 7), dtype=np.uint8)
    image = torch.from_numpy(blocks.repeat(32, axis=2).repeat(32, axis=3))
    (descriptor,) = describe(stored.description.program, stored.description.pooling, image)
    written_by_the_release = [1.243296, 1.236719, 2.237548, 1.744179, 1.207107, 1.865225, 1.76288]
    assert descriptor[::33] == pytest.approx(written_by_the_release, abs=1e-4)


def test_a_summary_ignores_mirroring_but_not_turning_upside_down():
    corner = np.pad(np.ones((10, 10), np.float32), (0, 18))
    assert summary(corner[:, ::-1].copy()) == pytest.approx(summary(corner))
    assert summary(corner[::-1].copy()) != pytest.approx(summary(corner), abs=0.5)


def test_texture_sees_detail_that_the_pyramid_blurs_away():
    checks = (np.indices((112, 112)).sum(axis=0) % 2).astype(np.float32)
    fine, flat = map(cortex._pyramid, (checks, np.full_like(checks, 0.5)))
    assert cortex._conspicuity(fine) == pytest.approx(cortex._conspicuity(flat), abs=1e-5)
    assert texture(fine) != pytest.approx(texture(flat), abs=0.5)


def test_breeding_keeps_the_best_and_the_limits():
    generation = programs(12)
    for _ in range(25):
        sizes = [float(sum(map(len, program.trees))) for program in generation]
        best, generation = generation[np.argmax(sizes)], breeding.next_generation(generation, sizes)
        assert len(generation) == 12 and best in generation
    assert max(depth(tree) for program in generation for tree in program.trees) <= MAX_DEPTH
    assert sum(map(len, best.trees)) > max(sum(map(len, p.trees)) for p in programs(12))


def test_the_stored_svm_is_scikit_learns():
    rng = np.random.default_rng(0)
    descriptors, labels = rng.random((60, 200), np.float32), np.arange(60) // 40
    fitted = svm.fit_svm(descriptors[::2], labels[::2])
    features = (np.arcsinh(descriptors.astype(float)) - fitted.mean) / fitted.spread
    reference = SVC(gamma=1, C=svm._PENALTY, class_weight="balanced").fit(
        features[::2], labels[::2]
    )
    assert fitted.scores(descriptors)[:, 1] == pytest.approx(
        reference.decision_function(features), abs=1e-3
    )


def test_fitness_cannot_be_earned_by_memorising():
    noise = np.random.default_rng(0).random((300, 200), np.float32)
    labels = np.arange(300) % 2
    assert (svm.fit_svm(noise, labels).scores(noise).argmax(axis=1) == labels).mean() > 0.9
    assert svm.held_out_accuracy(noise, labels) < 0.6


@pytest.mark.parametrize(
    "tree",
    [("__import__('os')",), ("add", "R"), ("R", "G"), (), ("abs",) * 10 + ("R",), ("erode", "R")],
)
def test_only_trees_of_the_grammar_are_read(tree):
    with pytest.raises(ValueError, match="tree 1"):
        Program(trees=(tree, ("R",), ("R",), ("Map",)))


def test_a_resumed_evolution_equals_an_unbroken_one(gallery, brain_file, tmp_path):
    def evolve(progress):
        collection = Collection.read(gallery / "train")
        return train_brain(
            collection,
            "stripes",
            tmp_path / "model",
            generations=2,
            population=6,
            stages=lambda name: progress if name == "programs" else lambda *_: None,
        )

    def stop_in_the_second_generation(done, total):
        if done >= 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evolve(stop_in_the_second_generation)
    steps = []
    resumed = evolve(lambda done, total: steps.append(done))
    assert min(steps) >= 6 and [path.name for path in tmp_path.iterdir()] == ["model"]
    assert (tmp_path / "model").read_bytes() == brain_file.read_bytes()
    images = read_images(sorted(gallery.glob("val/*/0.png")), Framing(224, False))
    assert resumed.scores(images).equal(load_model(brain_file).scores(images))
    assert resumed.scores(images).argmax(1).tolist() == [0, 0, 1]
