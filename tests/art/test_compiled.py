"""Shared feature maps against the original network, shown each whole masked image."""

from itertools import combinations, combinations_with_replacement

import numpy as np
import pytest
import torch

from certify.art.cnn import Cnn, CnnDescription
from certify.art.folders import Collection
from certify.art.masking import certification, compiled, feature_maps, kernels
from certify.art.masking.compiled import CompiledMasked, CompiledResNet, Oracles, fastest_oracles
from certify.art.masking.masked import Masked
from certify.art.masking.masks import GREY
from certify.art.model_file import load_model
from certify.art.sample import draw_sample
from certify.art.task import Task
from certify.errors import InputError
from certify.proof.threat import PixelPatch
from detectors.runtimes.torch import torch_threads
from tests.support.gallery import CLASSES, picture

PATCH = PixelPatch(9, 7)


@pytest.fixture(scope="module")
def model(cnn_file):
    """Centred on the test images, so that its votes differ however well it was trained."""
    model, rng = load_model(cnn_file, "cpu"), np.random.default_rng(0)
    oracles = (Masked(model, picture(kind, rng, (40, 29)), PATCH, 3) for kind in CLASSES)
    images = torch.cat([oracle.under([(0, 0)]) for oracle in oracles])
    model.network[-1].bias.data -= model.scores(images).mean(dim=0)
    return model


@pytest.fixture(scope="module")
def oracle_for(model):
    return fastest_oracles(model, PATCH, 3).for_image


@pytest.fixture
def oracle(oracle_for):
    return oracle_for(picture(CLASSES[0], np.random.default_rng(0), (40, 29)))


def untrained(backbone, side):
    torch.manual_seed(0)
    task = Task(folders=list("abcdefgh"))
    model = Cnn(CnnDescription(format=2, task=task, side=side, backbone=backbone), "cpu")
    for module in model.modules():
        # timm starts each block's last norm at zero, which would hide any fault in the block.
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.data.uniform_(0.8, 1.2), module.running_var.uniform_(0.5, 1.5)
            module.bias.data.normal_(0, 0.1), module.running_mean.normal_(0, 0.1)
    return model.requires_grad_(False)


def largest_error(model):
    """Compare the scores under masks of any shape, alone and in pairs."""
    rng, side = np.random.default_rng(0), model.description.side
    image = torch.from_numpy(rng.integers(256, size=(3, side, side), dtype=np.uint8))
    corners = rng.integers(side, size=(3, 2))
    rects = [[0, 0, 1, 1], [side - 3, 0, side, side], *np.hstack([corners, corners + side // 3])]
    resnet, pairs = CompiledResNet(model, len(rects)), list(combinations(range(len(rects)), 2))
    maps = resnet.feature_maps(image, np.array(rects))
    means = [maps.alone, maps.paired(np.array(pairs[:7])), maps.paired(np.array(pairs[7:]))]
    sets = [(mask,) for mask in range(len(rects))] + pairs
    images = image.repeat(len(sets), 1, 1, 1)
    for masked, masks in zip(images, sets, strict=True):
        for x1, y1, x2, y2 in (rects[mask] for mask in masks):
            masked[:, y1:y2, x1:x2] = GREY
    expected = model.scores(images)
    return (resnet.logits(np.concatenate(means)) - expected).abs().max() / expected.abs().max()


@pytest.mark.parametrize(
    ("backbone", "side"), [("resnet20", 45), ("timm:resnet18", 101), ("timm:resnet26", 16)]
)
def test_scores_equal_those_of_whole_passes(backbone, side, monkeypatch):
    monkeypatch.setattr(kernels, "_VALUES_AT_ONCE", 1)  # so that most layers take several batches
    assert largest_error(untrained(backbone, side)) < 2e-5


def test_the_comparison_finds_a_receptive_field_that_is_one_position_short(monkeypatch):
    def short(self, lines, table, real=feature_maps._Map.__init__):
        real(self, lines, table)
        if table.shape[1] == 16:
            self.touched &= np.roll(self.touched, 1, axis=1)

    monkeypatch.setattr(feature_maps._Map, "__init__", short)
    assert largest_error(untrained("resnet20", 45)) > 1e-4


def test_votes_equal_those_of_the_original_network(model, oracle_for):
    rng, labels = np.random.default_rng(0), set()
    for _ in range(2):  # the second round takes over the memory of the first
        oracles = [oracle_for(picture(kind, rng, (40, 29))) for kind in CLASSES]
        for oracle in oracles:
            assert isinstance(oracle, CompiledMasked)
            pairs = list(combinations_with_replacement(range(oracle.masks), 2))
            originals = model.scores(oracle.under(pairs))
            for scores, vote in zip(originals, oracle.votes(pairs), strict=True):
                second, best = sorted(scores.tolist())[-2:]
                firm = best - second > 1e-3 * max(1, scores.abs().max())
                assert (vote.label, vote.firm) == (scores.argmax(), firm)
                assert vote.margin == pytest.approx(best - second, abs=1e-4)
                labels.add(vote.label)
        del oracles, oracle
    assert len(labels) > 1


def test_images_certified_in_parallel_get_the_verdicts_of_whole_passes(model, gallery, monkeypatch):
    sample = draw_sample(Collection.read(gallery / "val"), model.description.task, 9)
    with torch_threads(2):
        shared = certification.certify_sample(model, sample, PATCH, 3)
    whole = Oracles(lambda pixels: Masked(model, pixels, PATCH, 3))
    monkeypatch.setattr(certification, "fastest_oracles", lambda *_: whole)
    assert shared == certification.certify_sample(model, sample, PATCH, 3)
    assert any(each.patchcleanser_certified for each in shared.verdicts)


def test_the_original_network_decides_a_close_vote(model, oracle, monkeypatch):
    sets = [frozenset((0, second)) for second in (1, 2, 3)]
    original = oracle._scores(sets)
    rows = torch.tensor([[0, 1.0015, 1], [0, np.nan, 0], [9, 0, 0]])
    monkeypatch.setattr(oracle._resnet, "logits", lambda _: rows)
    scores = oracle._scores(sets)
    assert torch.allclose(scores[:2], original[:2], atol=1e-4) and scores[2].tolist() == [9, 0, 0]


@pytest.mark.parametrize("error", [0.01, np.nan, np.inf])
@pytest.mark.parametrize(("right", "wrong"), [((0, 0), (0, 1)), ((0, 1), (0, 0))])
def test_wrong_scores_certify_nothing(model, oracle, monkeypatch, error, right, wrong):
    list(oracle.votes([right]))
    monkeypatch.setattr(model, "scores", lambda images, real=model.scores: real(images) + error)
    with pytest.raises(InputError, match="nothing can be certified"):
        list(oracle.votes([wrong]))


def test_other_classifiers_and_oversized_jobs_are_not_compiled(model, brain_file, monkeypatch):
    pixels = np.zeros((32, 32, 3), np.uint8)
    for classifier in (load_model(brain_file), untrained("timm:test_vit", 32)):
        assert type(fastest_oracles(classifier, PATCH, 3).for_image(pixels)) is Masked
    monkeypatch.setattr(compiled, "_MOST_VALUES_KEPT", 1000)
    assert type(fastest_oracles(model, PATCH, 3).for_image(pixels)) is Masked


def overflowing_under_one_mask(weight):
    """One channel responds to a white pixel beside a mask. Later layers multiply it by `weight`."""
    model = untrained("resnet20", 32)
    convolution, norm, _, *blocks = model.network[:7]
    convolution.weight[0] = 0
    convolution.weight[0, 0, 1, 1:] = 1
    norm.bias[0] = -1
    for block in blocks[:3]:
        for layer in (block.conv1, block.conv2):
            layer.weight[0] = 0
            layer.weight[0, 0, 1, 1] = weight
    patch, pixels = PixelPatch(5, 5), np.zeros((32, 32, 3), np.uint8)
    pixels[28, Masked(model, pixels, patch, 3)._rects[-1][0] - 1] = 255
    return fastest_oracles(model, patch, 3).for_image(pixels)


def test_an_overflow_is_never_hidden():
    oracle = overflowing_under_one_mask(1e20)
    assert type(oracle) is Masked and not next(oracle.votes([(8, 8)])).firm
    with pytest.raises(InputError, match="values above 1e"):
        overflowing_under_one_mask(1e5)
