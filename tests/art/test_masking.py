"""Each certificate against an adversary, who must win once a fault is planted."""

from itertools import product

import numpy as np
import pytest
import torch

from certify.art.masking import defences, masked, masks
from certify.art.masking.defences import Answer, Vote
from certify.art.masking.masked import Masked
from certify.art.pixels import reach_after_resize, squared
from certify.proof.threat import PixelPatch
from tests.support.gallery import Scripted


def test_some_mask_hides_every_position():
    for side, count in product((16, 17, 32, 50), (2, 3, 6, 16)):
        for patch in range(1, side + 1):
            spans = masks.spans(side, patch, count)
            assert len(spans) <= count and all(0 <= start < end <= side for start, end in spans)
            assert all(
                any(start <= at and at + patch <= end for start, end in spans)
                for at in range(side - patch + 1)
            )
    assert masks.spans(224, 32, 6)[:2] == [(0, 64), (33, 97)]


@pytest.mark.parametrize("side", [16, 31])
@pytest.mark.parametrize("length", [1, 5, 15, 16, 17, 31, 32, 48, 100, 257])
def test_a_patch_reaches_no_further_through_the_resize_than_is_allowed_for(length, side):
    for patch, (ground, paint) in product((1, 2, 7, 30), ((0, 255), (255, 0), (127, 255))):
        clean = squared(image := np.full((3, length, 3), ground, np.uint8), side)
        for at in range(1 - patch, length):
            patched = image.copy()
            patched[:, max(at, 0) : at + patch] = paint
            changed = (squared(patched, side) != clean).any(0).any(0).nonzero()
            assert not len(changed) or changed[-1] - changed[0] < reach_after_resize(
                patch, length, side
            )


class Table:
    def __init__(self, masks, labels):
        self.masks, self._labels = masks, labels

    def votes(self, pairs):
        return (Vote(self._labels[min(pair), max(pair)], True) for pair in pairs)


def broken_tables(certified, defence, holds):
    """Over every certified image, hiding mask, and label of each pair that lacks that mask."""
    pairs = [(first, second) for first in range(3) for second in range(first, 3)]
    tables = (dict(zip(pairs, labels, strict=True)) for labels in product(range(2), repeat=6))
    proved = [clean for clean in tables if certified(Table(3, clean), 1)]
    assert proved
    for clean, hiding in product(proved, range(3)):
        exposed = [pair for pair in pairs if hiding not in pair]
        for forged in product(range(3), repeat=len(exposed)):
            if not holds(defence(Table(3, clean | dict(zip(exposed, forged, strict=True))))):
                yield clean


def right(answer):
    return answer == Answer(1)


def right_or_alerted(answer):
    return answer.label == 1 or answer.alert


def test_no_choice_of_the_exposed_labels_breaks_a_certificate():
    one_mask, two_masks = defences.certified_right_or_alerted, defences.certified_right
    assert not any(broken_tables(one_mask, defences.minority_reports, right_or_alerted))
    assert not any(broken_tables(two_masks, defences.patchcleanser, right))
    assert any(broken_tables(one_mask, defences.patchcleanser, right))
    assert any(broken_tables(two_masks, defences.minority_reports, right))


def attack_every_position(size_wh, patch):
    """On a black image, the model obeys whoever shows it any red at all."""

    def scores(images):
        return torch.eye(3)[torch.where((images[:, 0] > images[:, 1]).flatten(1).any(1), 2, 1)]

    model, clean = Scripted(scores), np.zeros((*size_wh[::-1], 3), np.uint8)
    assert defences.certified_right(Masked(model, clean, patch, 3), 1)
    wins = 0
    for x, y in product(range(1 - patch.width, size_wh[0]), range(1 - patch.height, size_wh[1])):
        image = clean.copy()
        image[max(y, 0) : y + patch.height, max(x, 0) : x + patch.width, 0] = 255
        oracle = Masked(model, image, patch, 3)
        wins += not (
            right(defences.patchcleanser(oracle))
            and right_or_alerted(defences.minority_reports(oracle))
        )
    return wins


@pytest.mark.parametrize("size_wh", [(16, 16), (37, 16), (11, 23), (7, 7)])
@pytest.mark.parametrize("patch", [PixelPatch(2, 2), PixelPatch(1, 5)])
def test_no_position_breaks_a_certificate(size_wh, patch):
    assert attack_every_position(size_wh, patch) == 0


@pytest.mark.parametrize(
    ("module", "name", "fault", "size_wh"),
    [
        (
            masked,
            "reach_after_resize",
            lambda pixels, length, side: -(-pixels * side // length),
            (11, 23),
        ),
        (
            masks,
            "spans",
            lambda side, patch, count, real=masks.spans: real(side, patch - 1, count),
            (16, 16),
        ),
        (masks, "spans", lambda *given, real=masks.spans: real(*given)[:-1], (16, 16)),
    ],
)
def test_the_adversary_finds_a_planted_fault(monkeypatch, module, name, fault, size_wh):
    monkeypatch.setattr(module, name, fault)
    assert attack_every_position(size_wh, PixelPatch(2, 2))


@pytest.mark.parametrize(
    "row", [(1, 1 + 1e-6, 0), (0, np.nan, 0), (0, np.inf, 0), (1e6, 1e6 + 1, 0)]
)
def test_a_lead_that_rounding_could_undo_certifies_nothing(row):
    model = Scripted(lambda images: torch.tensor(row).repeat(len(images), 1))
    oracle = Masked(model, np.zeros((16, 16, 3), np.uint8), PixelPatch(2, 2), 3)
    assert defences.patchcleanser(oracle).label == 1
    assert not defences.certified_right_or_alerted(oracle, 1)
    assert not defences.certified_right(oracle, 1)


def test_votes_equal_masking_one_image_at_a_time():
    weights = torch.randn(3 * 32 * 32, 3, generator=torch.Generator().manual_seed(0))
    model = Scripted(lambda images: (images.flatten(1) - 128.0) @ weights, side=32)
    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    rects, pairs = masks.covering_masks(32, (9, 7), 4), list(product(range(16), repeat=2))
    expected = []
    for pair in pairs:
        image = pixels.copy()
        for x1, y1, x2, y2 in rects[list(pair)]:
            image[y1:y2, x1:x2] = 128
        expected.append(int(model.scores(squared(image, 32)[None]).argmax()))
    votes = Masked(model, pixels, PixelPatch(9, 7), 4).votes(pairs)
    assert [vote.label for vote in votes] == expected and len(set(expected)) > 1
