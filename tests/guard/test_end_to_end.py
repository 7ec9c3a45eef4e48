import json
from dataclasses import replace
from importlib.resources import files

import jsonschema
import numpy as np
import pytest
import safetensors.torch
import torch
from scipy.stats import binom

import certify
from certify.config import load_config
from certify.data.formats import read_dataset
from certify.data.images import ImageFile
from certify.defense.guard.bagnet import BagNet
from certify.defense.guard.explainer import FULL, AlertRule
from certify.defense.guard.guard import Guard
from certify.evaluation.model import read_report
from certify.training.guard import training
from certify.training.guard.calibration import images_needed, lowest_threshold
from tests.support.labelled import write
from tests.support.networks import untrained_rescorer
from tests.support.scenes import FACTORY, NAMES, Blocks, edit_json, make_scenes
from tests.support.shared import shared

GUARD_ONLY = {"defense": {"views": "none"}}


def train(data, out, **options):
    config = load_config({"guard_training": {"epochs": 40}})
    return training.train_guard(read_dataset(data), out, config, max_false_alerts=0.3, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    train(make_scenes(folder / "train", count=20, seed=1), folder / "guard.safetensors")
    return folder


@pytest.fixture(scope="module")
def guard(folder):
    guard = Guard(folder / "guard.safetensors")
    # Stricter than a handful of held-out images would make it, so that no scene alerts.
    rule = AlertRule(window=1, radius=5, min_points=9, threshold=0.9)
    info = guard.identity.info.model_copy(update={"rule": rule})
    guard.identity = guard.identity.model_copy(update={"info": info})
    return guard


class BlindToRed(Blocks):
    def __call__(self, images):
        return super().__call__([image * np.array([0, 1, 1], np.uint8) for image in images])


def test_a_hidden_object_raises_an_alert(guard, scenes):
    image = ImageFile.read(scenes.parent / "scene00.png").decode()
    blocks = Blocks()
    assert not certify.DefendedDetector(blocks, GUARD_ONLY, guard)(image).alert
    assert blocks.calls == 1
    assert certify.DefendedDetector(BlindToRed(), GUARD_ONLY, guard)(image).alert
    with pytest.raises(certify.InputError, match="needs --guard"):
        certify.DefendedDetector(blocks, GUARD_ONLY)


def test_the_guard_is_bound_and_run_again(guard, scenes, tmp_path):
    report = certify.run(FACTORY, scenes, guard=guard, out=tmp_path)
    assert certify.DefendedDetector.from_run(tmp_path).guard.identity.sha256 == report.guard.sha256
    with pytest.raises(certify.ModelError, match="the guard is missing"):
        certify.DefendedDetector(FACTORY, tmp_path / "certified.yaml")
    again = {"rerun": "all", "guard": guard}
    assert certify.verify(tmp_path, **again).rerun.applied_to(report) == report

    policy = {"guard": {"min_alone": {"over": "10%"}}, "require_rerun": True}
    assert certify.gate(tmp_path, policy)
    assert not certify.verify(tmp_path, **again, model=BlindToRed())  # it alerts on clean images
    assert not certify.gate(tmp_path, policy)

    class Numb:
        identity = guard.identity

        def __call__(self, image):
            return replace(seen := guard(image), cells=0 * seen.cells)

    held = certify.verify(tmp_path, rerun="all", guard=Numb()).rerun
    assert held.guard.alone.over.certified == 0 < report.guard.alone.over.certified
    assert held.guard.combined == held.certified == report.certified


def test_every_output_covers_the_guard(cli, guard, scenes, tmp_path):
    run = tmp_path / "run"
    report = certify.run(FACTORY, scenes, guard=guard, out=run)
    assert (report.guard.false_alert_rate, report.guard.alone.over.certified) == (0, 4)
    assert report.guard.combined.far.certified == report.certified.far.certified == 8
    assert certify.rederive(run) == report == read_report(run)
    schema = json.loads(files("certify.report").joinpath("report.schema.json").read_text())
    jsonschema.validate(json.loads((run / "report.json").read_text()), schema)
    for name, words in (
        ("report.html", "detected or alerted"),
        ("report.md", "Guard alone"),
        ("report.csv", "combined_over"),
    ):
        assert words in (run / name).read_text()
    assert "False alerts: 0.0%" in cli("report", run).out

    def gate(policy):
        return cli("gate", run, "--policy", write(tmp_path / "p.yaml", f"guard: {policy}")).code

    assert gate("{min_alone: {over: 0.3}, max_false_alert_rate: 0}") == 0
    assert gate("{min_combined: {far: 0.7}}") == 1
    assert gate("{min_alone: {over: 0}, max_false_alert_rate: 0.1}\nbound: lower") == 1
    assert cli("verify", run).code == 0
    edit_json(run / "report.json", lambda r: r["objects"][2]["guard"]["combined"].update(far=True))
    outcome = cli("verify", run)
    assert (outcome.code, "can silence the alert" in outcome.out) == (1, True)

    certify.run(FACTORY, scenes, out=run)
    assert "guard" not in json.loads((run / "report.json").read_text())
    assert gate("{min_alone: {over: 0}}") == 2


def test_the_guard_works_beside_a_rescorer(guard, scenes, tmp_path):
    rescorer, run = untrained_rescorer(tmp_path / "r.safetensors", NAMES), tmp_path / "run"
    report = certify.run(FACTORY, scenes, guard=guard, rescorer=rescorer, out=run)
    assert report.guard.combined.far.certified >= report.certified.far.certified > 0
    assert certify.verify(run, rerun="all", guard=guard)
    image = ImageFile.read(scenes.parent / "scene00.png").decode()
    found = certify.DefendedDetector.from_run(run, guard=guard)(image)
    assert len(found) >= 3 and not found.alert


def test_the_guard_certifies_nothing_without_its_preconditions(guard, scenes, tmp_path):
    def alone(detector, **config):
        report = certify.run(
            detector, scenes, guard=guard, config=GUARD_ONLY | config, out=tmp_path
        )
        assert report.certified.far.certified == 0
        return report.guard.alone.far.certified, report.guard.false_alert_rate

    assert alone(Blocks())[0] >= 4
    assert alone(Blocks(), threat={"min_coverage": 0.1}) == (0, 0)
    assert alone(BlindToRed()) == (0, 1)  # a clean alert
    assert alone(Blocks(["green", "blue", "red"])) == (0, 0)  # explained, but not detected


def test_a_clean_alert_leaves_maskings_certificates(guard, scenes, tmp_path):
    report = certify.run(BlindToRed(), scenes, guard=guard, out=tmp_path)
    assert report.guard.combined == report.certified and report.certified.far.certified == 4


def test_a_report_says_when_the_guard_has_seen_its_images(guard, folder, tmp_path):
    report = certify.run(
        FACTORY, folder / "train", guard=guard, config=GUARD_ONLY, limit=3, out=tmp_path
    )
    assert report.data.overlaps[0].startswith("3 of these images were also used to train")


def test_detect_draws_the_alert(cli, folder, scenes, tmp_path):
    config = write(tmp_path / "c.yaml", "defense: {views: none, base_threshold: 0.99}")
    outcome = cli(
        "detect",
        FACTORY,
        scenes.parent,
        "--guard",
        folder / "guard.safetensors",
        "--config",
        config,
        "--out",
        tmp_path / "out",
    )
    assert "Alerts: 4" in outcome.out
    assert (
        (ImageFile.read(tmp_path / "out/scene00.png").decode() == (255, 77, 64)).all(axis=2).any()
    )


def test_an_interrupted_training_resumes_to_the_same_guard(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("certify.training.loop.SECONDS_BETWEEN_CHECKPOINTS", 0)
    steps = []

    def stages(name):
        def progress(done, total):
            steps.extend([done] * (name == "steps"))
            if steps == [0, 1, 2, 3]:
                raise KeyboardInterrupt

        return progress

    with pytest.raises(KeyboardInterrupt):
        train(folder / "train", tmp_path / "g", stages=stages)
    monkeypatch.undo()
    steps.append(None)
    train(folder / "train", tmp_path / "g", stages=stages)
    assert steps[5] == 3
    assert [path.name for path in tmp_path.iterdir()] == ["g"]
    assert (tmp_path / "g").read_bytes() == (folder / "guard.safetensors").read_bytes()


def test_bagnet_trains_from_a_users_weights(cli, scenes, tmp_path):
    state = BagNet(999).state_dict()
    torch.save(
        {"model_state_dict": {f"module.{k}": v for k, v in state.items()}}, tmp_path / "w.pth"
    )
    config = write(
        tmp_path / "c.yaml",
        "guard_training: {network: bagnet33, epochs: 1, window: 8, radius: 3, min_points: 24}",
    )
    options = [
        "--config",
        config,
        "--weights",
        tmp_path / "w.pth",
        "--limit",
        2,
        "--max-false-alerts",
        "96%",
        "--model",
        FACTORY,
    ]
    assert cli("guard", "train", scenes, "--out", tmp_path / "g", *options).code == 0
    trained = safetensors.torch.load_file(tmp_path / "g")
    assert 0 < (trained["conv2.weight"] - state["conv2.weight"]).abs().max() < 0.01
    report = certify.run(
        FACTORY, scenes, guard=tmp_path / "g", config="detectorguard", limit=1, out=tmp_path / "run"
    )
    assert (report.guard.network, report.guard.alone.over.total) == ("bagnet33", 3)
    assert cli("verify", tmp_path / "run").code == 0


def test_too_few_images_and_other_files_are_refused(cli, scenes, tmp_path):
    outcome = cli("guard", "train", scenes, "--out", tmp_path / "g")
    assert (outcome.code, "takes 118" in outcome.err, "--max-false-alerts 78%" in outcome.err) == (
        2,
        True,
        True,
    )
    outcome = cli("run", FACTORY, scenes, "--guard", scenes, "--out", tmp_path)
    assert (outcome.code, "labels.json: not a guard" in outcome.err) == (2, True)


@pytest.mark.parametrize("count", [images_needed(0.05), 200, 1000])
def test_the_threshold_is_the_lowest_within_the_bound(count):
    levels = np.random.default_rng(0).permutation(FULL)[:count]
    hot_above = int(lowest_threshold(levels, 1, 0.05) * FULL)
    alerts = (levels > hot_above).sum()
    assert hot_above in levels
    assert binom.cdf(alerts, count, 0.05) <= 0.05 < binom.cdf(alerts + 1, count, 0.05)


def test_the_attack_takes_on_the_guard_too(folder, yolov8n, tmp_path):
    data = shared("data/coco/annotations/instances_tune.json")
    certify.run(
        yolov8n, data, guard=folder / "guard.safetensors", config=GUARD_ONLY, limit=1, out=tmp_path
    )
    attack = certify.attack(tmp_path, limit=2, steps=6, model=yolov8n)
    assert (attack.attacked, attack.certified_broken) == (2, 0)
    assert "detected or alerted |" in (tmp_path / "report.md").read_text()
