import json
from itertools import product

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from certify.art.margins import WHITE, safe_from_trimming, without_margins
from certify.art.masking import defences, masked
from certify.art.masking.masked import Masked
from certify.art.model_file import load_model
from certify.art.pixels import Framing, squared, to_pixels
from certify.proof.threat import PixelPatch
from tests.support.gallery import CLASSES, Scripted


def padded(pixels, widths=((30, 40), (70, 0))):
    return np.pad(pixels, (*widths, (0, 0)), constant_values=255)


@pytest.fixture
def museum(gallery, tmp_path):
    for path in gallery.glob("val/*/0.png"):
        (folder := tmp_path / "museum" / path.parent.name).mkdir(parents=True)
        Image.fromarray(padded(np.array(Image.open(path)))).save(folder / path.name)
    return tmp_path / "museum"


@pytest.mark.parametrize("darkest", [0, WHITE - 1, WHITE, 254, 255])
def test_padding_never_changes_the_models_input(darkest):
    rng, framing = np.random.default_rng(darkest), Framing(16, trim_margins=True)
    for _ in range(50):
        bare = np.full((*rng.integers(1, 12, 2), 3), 255, np.uint8)
        spots = rng.random(bare.shape) < rng.choice([0.02, 0.5])
        bare[spots] = rng.integers(darkest, 256, spots.sum())
        assert torch.equal(framing(padded(bare, rng.integers(9, size=(2, 2)))), framing(bare))
        assert (without_margins(bare) < WHITE).sum() == (bare < WHITE).sum()


def test_margins_are_found_in_a_jpeg(gallery, tmp_path):
    bare = np.array(Image.open(gallery / "val/plain/0.png"))
    Image.fromarray(padded(bare)).save(tmp_path / "a.jpg", quality=90)
    assert without_margins(np.array(Image.open(tmp_path / "a.jpg"))).shape == bare.shape


@pytest.mark.parametrize("kind", ["cnn_file", "brain_file"])
def test_a_new_model_gives_a_padded_file_the_same_answer(cli, request, gallery, museum, kind):
    model = request.getfixturevalue(kind)
    bare = [gallery / "val" / name / "0.png" for name in CLASSES]
    rows = json.loads(cli("art", "classify", model, museum, *bare, "--json").out)
    assert [row["class"] for row in rows[:3]] == [row["class"] for row in rows[3:]]
    assert json.loads(cli("art", "evaluate", model, museum, "--json").out)["accuracy"] == 1


def test_a_format_1_model_still_sees_the_margins(cnn_file, museum, tmp_path):
    header = load_model(cnn_file).description.model_dump(exclude={"trim_margins"}) | {"format": 1}
    metadata = {"patchcert.classifier": json.dumps(header)}
    safetensors.torch.save_file(safetensors.torch.load_file(cnn_file), tmp_path / "old", metadata)
    seen = load_model(tmp_path / "old").description.framing.read(museum / "dots/0.png")
    assert torch.equal(seen, squared(np.array(Image.open(museum / "dots/0.png")), 32))


def test_an_attacks_white_canvas_is_read_back_whole():
    canvas = to_pixels(safe_from_trimming(torch.full((3, 8, 8), 255.0)))
    canvas[4, 4] = 0
    assert without_margins(canvas).shape == canvas.shape and (canvas < 255).any(2).sum() == 3


def broken_by_a_dot_in_the_margin():
    """The model is right only on the clean image's own masked views, and a dot moves the crop."""
    clean, patch = padded(np.zeros((8, 8, 3), np.uint8), ((4, 4), (4, 4))), PixelPatch(1, 1)
    model = Scripted(
        lambda images: torch.eye(3)[[int(image.numpy().tobytes() in known) for image in images]]
    )
    model.description = model.description.model_copy(update={"trim_margins": True})
    oracle = Masked(model, clean, patch, 2)
    known = {view.numpy().tobytes() for view in oracle.under(list(product(range(4), repeat=2)))}
    assert defences.certified_right(oracle, 1)
    broken = 0
    for y, x in product(range(16), repeat=2):
        image = clean.copy()
        image[y, x] = 50
        broken += defences.patchcleanser(Masked(model, image, patch, 2)).label != 1
    return broken


def test_a_patch_cannot_steer_what_a_defence_sees(monkeypatch):
    assert broken_by_a_dot_in_the_margin() == 0
    monkeypatch.setattr(masked, "squared", lambda pixels, side: Framing(side, True)(pixels))
    assert broken_by_a_dot_in_the_margin() > 0


def test_certify_says_that_the_defences_keep_the_margins(cli, brain_file, museum):
    outcome = cli("art", "certify", brain_file, museum, "--patch", "1px", "--masks", 2)
    assert "Images with white margins: 3." in " ".join(outcome.out.split())
