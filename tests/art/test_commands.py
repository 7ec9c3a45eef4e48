import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from certify.art.evaluation import Attack, evaluate
from certify.art.folders import Collection
from certify.art.task import Task
from certify.files import file_hash
from certify.overwriting import FileType
from tests.support.gallery import CLASSES, Scripted
from tests.support.labelled import write


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def classes(cli, *arguments):
    return [row["class"] for row in json.loads(cli("art", "classify", *arguments, "--json").out)]


def test_brain_tells_all_classes_apart_and_prints_its_program(cli, gallery):
    outcome = cli(
        "art", "train", "brain", gallery, "--generations", 2, "--population", 6, "--out", "m"
    )
    assert all(
        f"{tree} = " in outcome.out for tree in ("orientation", "colour", "shape", "mental 1")
    )
    assert classes(cli, "m", gallery / "val") == np.repeat(CLASSES, 4).tolist()


def test_an_attack_is_carried_to_a_model_of_another_size_and_task(
    cli, brain_file, cnn_file, gallery
):
    arguments = "--attack", "fgsm", "--epsilon", 64, "--source", cnn_file, "--limit", 8, "--json"
    result = json.loads(cli("art", "evaluate", brain_file, gallery, *arguments).out)
    assert result["images"] == 8 and result["attack"] == {"name": "fgsm", "epsilon": 64}
    assert result["accuracy"] < result["clean_accuracy"] == 1


def test_resizing_for_a_source_is_not_taken_for_an_attack(gallery):
    shown, collection = [], Collection.read(gallery / "val")
    model, source = (
        Scripted(lambda x: shown.append(x) or torch.zeros(len(x), 3), side) for side in (32, 16)
    )
    model.description = model.description.model_copy(update={"task": Task.of(collection, None)})
    source.description = source.description.model_copy(update={"task": model.description.task})
    evaluate(model, collection, Attack.named("noise", epsilon=2), source)
    assert (shown[1].int() - shown[0]).abs().max() == 2


def test_the_patch_attack_draws_its_map(cli, cnn_file, gallery):
    outcome = cli(
        "art", "evaluate", cnn_file, gallery, "--attack", "patch", "--steps", 2, "--limit", 3
    )
    assert "Under patch (steps 2, variant full-moves" in outcome.out
    assert Image.open("reports/patch-map-model.png").width > 300
    assert FileType.IMAGE.matches(Path("reports/patch-map-model.png"))


@pytest.mark.parametrize("kind", ["cnn_file", "brain_file"])
def test_what_is_certified_is_what_the_defence_answers(cli, request, gallery, kind):
    model, threat = request.getfixturevalue(kind), ("--patch", "1px", "--masks", 4)
    result = json.loads(cli("art", "certify", model, gallery, *threat, "--limit", 3, "--json").out)
    images = [row["image"] for row in result["verdicts"]]
    answers = classes(cli, model, *images, "--defense", "patchcleanser", *threat)
    for row, answer in zip(result["verdicts"], answers, strict=True):
        assert (
            row["patchcleanser_certified"] <= row["patchcleanser_right"] == (answer == row["label"])
        )
        assert row["patchcleanser_certified"] <= row["minority_reports_certified"]
    assert result["minority_reports"]["certified_accuracy"] > 0


@pytest.mark.parametrize("mode", ["overlay", "painterly", "blank"])
def test_strokes_change_the_saved_pictures_class(cli, cnn_file, gallery, mode):
    artwork = [gallery / "val/plain/0.png"] * (mode != "blank")
    outcome = cli(
        "art",
        "vandalize",
        *artwork,
        "--mode",
        mode,
        "--model",
        cnn_file,
        "--target",
        "stripes",
        "--out",
        "a.png",
    )
    assert outcome.code == 0 and classes(cli, cnn_file, "a.png") == ["stripes"]
    assert Image.open("a.gif").n_frames > 1
    with open("a.svg") as svg:
        assert outcome.out.startswith(f"{svg.read().count('<path')} strokes")


def test_a_failed_attack_says_so(cli, cnn_file, gallery):
    arguments = "--model", cnn_file, "--target", "plain", "--strokes", 1, "--steps", 1
    outcome = cli("art", "vandalize", gallery / "val/stripes/0.png", *arguments)
    assert outcome.code == 1 and "Failed" in outcome.out
    assert cli("art", "vandalize", gallery / "val/stripes/0.png", *arguments) == outcome


def test_mimicry_with_each_loss(cli, cnn_file, gallery):
    like, distances = gallery / "val/plain/0.png", []
    for extra in ((), ("--like", like)):
        assert not cli("art", "mimic", cnn_file, "--target", "dots", "--steps", 100, *extra).code
        assert classes(cli, cnn_file, "reports/mimic.png") == ["dots"]
        distances.append(
            np.abs(np.array(Image.open("reports/mimic.png"), int) - Image.open(like)).mean()
        )
    assert distances[1] < distances[0] / 3


def test_a_study_is_written_and_its_models_are_reused(cli, gallery, tmp_path):
    name = "[bold]$a|<b>"
    data = tmp_path / "data"
    for split, kind in (
        ("train", "dots"),
        ("train", "plain"),
        ("val", "dots"),
        ("val", "plain"),
        ("museum", "dots"),
    ):
        shutil.copytree(gallery / "val" / kind, data / split / kind.replace("dots", name))
    arguments = "art", "study", data, "--positive", name, "--epochs", 1, "--generations", 1
    arguments += "--population", 2, "--queries", 2, "--limit", 2, "--out", "out"
    assert name in cli(*arguments).out
    first = (tmp_path / "out/study.json").read_text()
    rows = json.loads(first)["rows"]
    assert [(row["collection"], row["classifier"]) for row in rows] == [
        (collection, kind) for collection in ("val", "museum") for kind in ("cnn", "brain")
    ]
    assert all(
        [row["clean"], *row["direct"]] == sorted([row["clean"], *row["direct"]])[::-1]
        for row in rows
    )
    assert (
        "<b>"
        not in (tmp_path / "out/study.md").read_text() + (tmp_path / "out/study.svg").read_text()
    )
    models = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/models/*")}
    assert not cli(*arguments).code and (tmp_path / "out/study.json").read_text() == first
    assert {row["model"]["sha256"] for row in rows} == set(map(file_hash, models))
    assert len({row["data"]["sha256"] for row in rows}) == 2
    assert len(models) == 2 and models == {path: path.stat().st_mtime_ns for path in models}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("evaluate {brain} {data} --attack fgsm", "no gradients"),
        ("evaluate {cnn} {data} --epsilon 4", "need --attack"),
        ("evaluate {cnn} {data} --attack patch --epsilon 4", "--epsilon does not apply"),
        ("evaluate {cnn} {data} --attack query --source {brain}", "another task"),
        ("evaluate own.yaml {data}", "not a classifier"),
        ("classify {cnn} missing.png", "missing.png: No such file"),
        ("classify {cnn} {data} --defense patchcleanser", "go together"),
        ("certify {cnn} {data} --patch 5", "--patch"),
        ("certify {cnn} {data} --patch 5%object", "share of the image"),
        ("train brain {data} --positive dot --out m", "'dot' is not one of the classes"),
        ("train resnet20 {data} --out .", "this is a folder"),
        ("train resnet20 {data} --out {data}/train/m", "inside the dataset"),
        ("train resnet20 {data} --out m --config own.yaml", "own.yaml: epoch: unknown key"),
        ("train cnn {data} --out m --backbone vgg", "not a backbone"),
        ("vandalize --mode painterly", "needs an image"),
        ("vandalize a.png --out a.png", "would overwrite"),
        ("vandalize --model {cnn}", "'banana' is not one of the classes"),
        ("mimic {cnn} --target dots --out a.jpg", ".png"),
        ("study {data}/train", "needs train and val"),
    ],
)
def test_bad_input_gets_one_message(cli, brain_file, cnn_file, gallery, tmp_path, command, cause):
    write(tmp_path / "own.yaml", "epoch: 3")
    write(tmp_path / "a.png", "mine")
    outcome = cli("art", *command.format(brain=brain_file, cnn=cnn_file, data=gallery).split())
    assert outcome.code == 2 and cause in outcome.err
