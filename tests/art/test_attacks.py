import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from certify.art.attacks.patch import Layout, PatchAttack
from certify.art.classifier import is_right, log_odds
from certify.art.evaluation import Attack
from certify.art.model_file import load_model
from certify.art.pixels import Framing, read_images
from certify.attacks.search import paste
from tests.support.gallery import Scripted


@pytest.fixture
def case(cnn_file, gallery):
    images = read_images(sorted(gallery.glob("val/*/*.png")), Framing(32, False))
    return load_model(cnn_file, "cpu"), images, torch.arange(12) // 4


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", ["fgsm", "pgd", "noise", "query"])
@pytest.mark.parametrize("epsilon", [0, 3, 200])
def test_an_attack_stays_8_bit_and_within_epsilon(case, name, epsilon):
    model, images, labels = case
    attack = Attack.named(name, epsilon=epsilon, steps=4 if name in ("pgd", "query") else None)
    attacked = attack(model, images, labels, rng())
    assert attacked.dtype == torch.uint8
    assert (attacked.int() - images).abs().max() in range(min(epsilon, 100), epsilon + 1)


def test_fgsm_follows_the_cross_entropy(case):
    model, images, labels = case
    pixels = images.float().requires_grad_()
    cross_entropy(model.logits(pixels).double(), labels).backward()
    change = Attack.named("fgsm", epsilon=4)(model, images, labels, rng()).int() - images
    assert (change == 4 * pixels.grad.sign()).float().mean() > 0.999


def test_aimed_changes_beat_noise(case):
    model, _, labels = case
    right = {
        name: is_right(model, Attack.named(name, epsilon=24)(*case, rng()), labels).sum()
        for name in ("noise", "fgsm", "pgd", "query")
    }
    assert right["pgd"] <= right["fgsm"] < right["noise"] and right["query"] < right["noise"]


def test_the_query_attack_keeps_its_budget_and_drops_fooled_images():
    asked = []

    def scores(images):
        asked.append(len(images))
        return torch.stack([images.float().mean((1, 2, 3)), torch.full((len(images),), 95.0)], 1)

    images = torch.tensor([50, 100, 200], dtype=torch.uint8).view(3, 1, 1, 1).repeat(1, 3, 16, 16)
    model, labels = Scripted(scores, classes=2), torch.zeros(3, dtype=torch.long)
    attacked = Attack.named("query", epsilon=8, steps=300)(model, images, labels, rng())
    assert (len(asked), asked[1], asked[-1]) == (301, 2, 1)
    assert is_right(model, attacked, labels).tolist() == [False, False, True]


def test_the_patch_keeps_off_the_central_ten_pixels():
    centre = torch.zeros(32, 32)
    centre[11:21, 11:21] = 1
    free = [[x, y] for x in range(25) for y in range(25) if not centre[y : y + 8, x : x + 8].any()]
    assert Layout(32).corners.tolist() == free


@pytest.mark.parametrize("variant", ["fixed", "random", "random-moves", "full-moves"])
def test_each_variant_raises_the_loss_with_one_allowed_patch(case, variant):
    model, images, labels = case
    attack = PatchAttack(variant, steps=8, step_size=0.1)
    start = attack.starts(Layout(32), 12, rng())
    worst = attack.worst(model, images, labels, start, rng())
    before, after = (log_odds(model(paste(images, *at)), labels) for at in (start, worst))
    assert (after <= before).all() and after.mean() < before.mean() - 0.2
    assert Layout(32).allows(worst.corners[:, 0]).all()
    assert (worst.corners != start.corners).any() == variant.endswith("moves")
    assert (worst.corners == 3).all() == (variant == "fixed")
    assert ((paste(images, *worst) != images).any(1).sum((1, 2)) <= 64).all()


def test_patches_find_a_weak_spot_and_the_map_shows_it(case, monkeypatch):
    model, batches = case[0], []

    def logits(images):
        batches.append(len(images))
        lit = images[:, :, :4, -4:].float().mean((1, 2, 3))  # the top right corner
        return torch.stack([torch.full_like(lit, 200), lit], 1)

    monkeypatch.setattr(model, "logits", logits)
    images, labels = torch.zeros(5, 3, 32, 32, dtype=torch.uint8), torch.zeros(5, dtype=torch.long)
    fixed, moving = (PatchAttack(variant, 20, 0.1, 60) for variant in ("fixed", "full-moves"))
    assert is_right(model, fixed(model, images, labels, rng()), labels).all()
    assert max(batches) > 100  # restarts share a batch
    assert not is_right(model, moving(model, images, labels, rng()), labels).any()
    counts = moving.successes(model, images, labels, rng(), lambda *_: None)
    assert counts[0, -1] == counts.nansum() == 5 and counts[4, 4].isnan()
