import json

import pytest
import safetensors
import safetensors.torch
import torch
from torchvision.models import alexnet

from certify.art.cnn import Cnn
from certify.art.folders import Collection
from certify.art.model_file import load_model
from certify.art.recipe import load_recipe
from certify.art.training import train_cnn
from tests.support.labelled import write


@pytest.mark.parametrize(
    "patches", [None, "occlusion", "fixed", "random", "random-moves", "full-moves"]
)
def test_a_resumed_training_equals_an_unbroken_one(gallery, tmp_path, monkeypatch, patches):
    monkeypatch.setattr("certify.training.loop.SECONDS_BETWEEN_CHECKPOINTS", 0)
    recipe = load_recipe("resnet20", epochs=2, batch=6, patch_training=patches, attack_steps=2)
    steps = []

    def train(name, stop=None):
        def progress(done, total):
            steps.append(done)
            if done == stop:
                raise KeyboardInterrupt

        steps.clear()
        train_cnn(
            Collection.read(gallery / "val"),
            None,
            "resnet20",
            recipe,
            tmp_path / name,
            device="cpu",
            stages=lambda stage: progress if stage == "steps" else lambda *_: None,
        )
        return (tmp_path / name).read_bytes()

    with pytest.raises(KeyboardInterrupt):
        train("broken", stop=2)
    assert (train("broken"), list(steps)) == (train("whole"), [2, 3])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken", "whole"]


@pytest.mark.parametrize(("patches", "changed"), [(None, 0), ("occlusion", 6), ("full-moves", 6)])
def test_half_of_a_batch_is_patched(gallery, tmp_path, monkeypatch, patches, changed):
    shown, forward = [], Cnn.forward

    def watched(model, images):
        if model.training:
            shown.append(images)
        return forward(model, images)

    monkeypatch.setattr(Cnn, "forward", watched)
    monkeypatch.setattr("certify.art.training.augmented", lambda images, recipe: 0.0 * images)
    recipe = load_recipe("resnet20", epochs=1, patch_training=patches)
    train_cnn(Collection.read(gallery / "val"), None, "resnet20", recipe, tmp_path / "model")
    assert [int(batch.flatten(1).any(1).sum()) for batch in shown] == [changed]


def test_recipes_stack(tmp_path):
    paper = load_recipe("resnet20", "resnet20-paper", epochs=7)
    assert (paper.epochs, paper.batch, paper.attack_steps, paper.side) == (7, 100, 25, 32)
    own = write(tmp_path / "own.yaml", "\ufeffflip: no\r\nlearning_rate: 1e-3\r\n")
    assert load_recipe("cnn", str(own)) == load_recipe("cnn", flip=False, learning_rate=0.001)


def test_a_timm_backbone_is_fine_tuned_and_reopens_without_the_hub(
    cli, gallery, tmp_path, monkeypatch
):
    out = tmp_path / "model"
    assert not cli(
        "art",
        "train",
        "cnn",
        gallery,
        "--positive",
        "dots",
        "--side",
        32,
        "--epochs",
        8,
        "--out",
        out,
    ).code
    monkeypatch.setattr("timm.models._builder.load_pretrained", None)
    assert json.loads(cli("art", "evaluate", out, gallery, "--json").out)["accuracy"] > 0.8


def test_alexnet_starts_from_a_file_of_weights(cli, gallery, tmp_path):
    start = alexnet().state_dict()
    torch.save(
        {"state_dict": {f"module.{key}": value for key, value in start.items()}}, tmp_path / "a.pth"
    )
    arguments = "--backbone", f"alexnet@{tmp_path}/a.pth", "--side", 64, "--epochs", 1
    assert not cli("art", "train", "cnn", gallery / "val", *arguments, "--out", tmp_path / "m").code
    (tmp_path / "a.pth").unlink()
    model = load_model(tmp_path / "m", "cpu")
    assert model.scores(torch.zeros(1, 3, 64, 64)).shape == (1, 3)
    assert 0 < (model.network.features[0].weight - start["features.0.weight"]).abs().max() < 0.01


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 3}, "format: Input should be 1 or 2"),
        ({"backbone": "timm:hf-hub:someone/else"}, "timm has no model"),
        ({"task": {"folders": ["a", "b"]}}, "size mismatch"),
        ({"kind": "brain"}, "program"),
    ],
)
def test_a_changed_model_file_is_refused(cli, cnn_file, gallery, tmp_path, change, cause):
    with safetensors.safe_open(cnn_file, "pt") as file:
        ((key, header),) = file.metadata().items()
    changed = {key: json.dumps(json.loads(header) | change)}
    safetensors.torch.save_file(safetensors.torch.load_file(cnn_file), tmp_path / "m", changed)
    outcome = cli("art", "evaluate", tmp_path / "m", gallery)
    assert outcome.code == 2 and cause in outcome.err and outcome.err.count(str(tmp_path)) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_trains_and_attacks(cli, gallery, tmp_path):
    out = tmp_path / "model"
    assert not cli(
        "art", "train", "resnet20", gallery, "--patch-training", "full-moves", "--out", out
    ).code
    assert load_model(out).device.type == "cuda"
    for attack in ("pgd", "patch"):
        assert not cli("art", "evaluate", out, gallery, "--attack", attack, "--map-images", 0).code
