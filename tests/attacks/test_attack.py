import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import certify
from certify.data.images import ImageFile
from certify.defense import output as stage
from certify.defense.guard.bagnet import BagNet
from certify.defense.guard.guard import run_network, start_runtime
from certify.defense.guard.tiles import TileNetwork
from certify.evaluation.attack_model import read_attack
from certify.evaluation.model import read_report
from detectors import Crop, Detections, load
from detectors.gradients import TensorCrop
from detectors.runtimes.torch import weights_hash
from tests.support.compare import photo, sample_image
from tests.support.labelled import write
from tests.support.networks import SMALL_RCNN, seeded_torchvision, tiny_huggingface
from tests.support.oracles import location_of
from tests.support.scenes import Blocks
from tests.support.shared import shared

MODEL = f"{__file__}:Allergic"


class Allergic(Blocks):
    """Sees nothing wherever it sees any of the patch's grey."""

    def _detect(self, image):
        return ([], [], []) if (image == 123).all(axis=2).any() else super()._detect(image)


@pytest.fixture
def run(scenes, tmp_path):
    certify.run(MODEL, scenes, limit=2, config={"defense": {"lines": 10}}, out=tmp_path / "run")
    Image.new("RGB", (5, 5), (123,) * 3).save(tmp_path / "patch.png")
    return tmp_path / "run"


def attack(cli, run, *options):
    outcome = cli("attack", run, "--patch-image", run.parent / "patch.png", *options)
    return outcome, json.loads((run / "attack.json").read_text())


def test_a_perfect_patch_hides_exactly_the_uncertified_objects(cli, run):
    locations = ["far", "close", "over", "anywhere"]
    outcome, result = attack(cli, run, *(word for at in locations for word in ("--location", at)))
    report = read_report(run)
    assert (
        outcome.code,
        result["attacked"],
        result["plain_hidden"],
        result["certified_broken"],
    ) == (0, 6, 6, 0)
    for at in locations:
        trials = result["by_location"][at]["trials"]
        assert len(trials) == 6
        for trial in trials:
            item = report.objects[trial["object"]]
            assert trial["defended_hidden"] == (not item[at])
            for scene in ("against_plain", "against_defended"):
                assert at in (
                    "anywhere",
                    location_of(trial[scene]["positions"][0], item.box, (160, 120), (14, 14)),
                )
    page = (run / "report.html").read_text()
    assert (
        "Patched, defended: recovered" in page and "Under attack" in (run / "report.md").read_text()
    )
    assert cli("verify", run).code == 0
    certify.rederive(run, patch="2%")
    assert "Under attack" not in (run / "report.html").read_text()


def test_the_function_returns_the_counts_and_the_trials(run):
    result = certify.attack(str(run), location="far", patch_image=str(run.parent / "patch.png"))
    unproved = sum(not item.far for item in result.report.objects)
    assert (result.attacked, result.plain_hidden, result.defended_hidden) == (6, 6, unproved)
    assert result and list(result.by_location) == ["far"] and len(repr(result)) < 200


@pytest.mark.parametrize(
    "bad",
    [{"location": "near"}, {"location": []}, {"objects": "some"}, {"moves": "x"}, {"limit": 0}],
)
def test_the_function_checks_its_arguments(bad, tmp_path):
    with pytest.raises(certify.InputError, match=f"{next(iter(bad))} must be"):
        certify.attack(tmp_path, **bad)


def test_an_attack_resumes_and_extends(run):
    def steps(limit):
        seen = []
        result = certify.attack(
            run,
            limit=limit,
            patch_image=run.parent / "patch.png",
            progress=lambda done, _: seen.append(done),
        )
        return seen, result.by_location["anywhere"].trials

    first, more = steps(2), steps(4)
    assert (first[0], more[0], more[1][:2]) == ([0, 1, 2], [2, 3, 4], first[1])


def test_other_settings_and_other_claims_keep_the_earlier_trials(cli, run):
    def patch_files(trials):
        return {name: (run / name).read_bytes() for name in (
            trial["against_defended"]["patch_file"] for trial in trials
        )}  # fmt: skip

    first = attack(cli, run)[1]
    trials = first["by_location"]["anywhere"]["trials"]
    files = patch_files(trials)
    Image.new("RGB", (5, 5), "black").save(run.parent / "patch.png")  # this one hides nothing
    outcome, both = attack(cli, run, "--seed", 1)
    more = both["by_location"]["anywhere"]["trials"]
    assert (len(more), more[:6], more[6]["plain_hidden"]) == (12, trials, False)
    assert (both["attacked"], both["plain_hidden"], "(0/6)" in outcome.out) == (6, 6, True)
    certify.rederive(run, patch="2%")
    assert attack(cli, run, "--limit", 1)[1]["attacked"] == 1
    assert (
        read_attack(run, certify.rederive(run)).model_dump(mode="json")["by_location"]
        == (both["by_location"])
    )
    assert patch_files(trials) == files


def test_a_broken_certificate_is_loud(cli, run, monkeypatch):
    monkeypatch.setattr(stage, "prune", lambda found, *rest: found.take(slice(0)))
    certify.rederive(run)
    outcome, result = attack(cli, run, "--objects", "certified")
    assert (outcome.code, result["certified_broken"], "FALSE CERTIFICATE" in outcome.err) == (
        1,
        2,
        True,
    )
    assert all(
        (ImageFile.read(path).decode() == 123).all(axis=2).any()
        for path in run.glob("attack/broken-*")
    )
    assert len(list(run.glob("attack/broken-*"))) == 2
    assert "Do not rely on this report" in (run / "report.html").read_text()
    monkeypatch.undo()
    report = certify.rederive(run, patch="2%")
    assert all("FALSE CERTIFICATE" in shown for shown in (repr(report), report._repr_html_()))
    assert not certify.attack(run, limit=1, patch_image=run.parent / "patch.png")
    assert attack(cli, run, "--limit", 1, "--seed", 5)[0].code == cli("verify", run).code == 1
    policy = write(run.parent / "policy.yaml", "min_precision: 0\nallow_limit: true")
    assert "FALSE CERTIFICATE" in cli("gate", run, "--policy", policy).err
    shutil.rmtree(run / "attack")
    assert "see attack.json" in cli("gate", run, "--policy", policy).err
    assert cli("verify", run).code == 1


def test_the_default_attack_tests_a_far_only_certificate_too(cli, run, monkeypatch):
    monkeypatch.setattr(stage, "prune", lambda found, *rest: found.take(slice(0)))
    certify.rederive(run, classes=["green"], patch="30px")
    assert [(item.far, item.over) for item in read_report(run).objects] == [(True, False)] * 2
    assert attack(cli, run)[1]["certified_broken"] == 2


def test_a_detector_without_gradients_or_another_one_is_refused(cli, run):
    assert "--patch-image" in cli("attack", run).err
    outcome = cli(
        "attack", run, "--model", f"{__file__}:Blocks", "--patch-image", run.parent / "patch.png"
    )
    assert (outcome.code, "not as it was certified (weights" in outcome.err) == (2, True)


def test_gradients_hide_real_objects_repeatably_and_change_no_weight(yolov8n, tmp_path):
    data = shared("data/coco/annotations/instances_tune.json")
    certify.run(yolov8n, data, limit=1, config={"defense": {"lines": 2}}, out=tmp_path)
    before = weights_hash(yolov8n.network)

    def trials():
        (tmp_path / "attack.json").unlink(missing_ok=True)
        result = certify.attack(tmp_path, limit=2, steps=12, model=yolov8n)
        patches = [path.read_bytes() for path in sorted(tmp_path.glob("attack/*"))]
        return result.plain_hidden, result.certified_broken, patches

    first = trials()
    assert first[0] >= 1 and first[1] == 0 and trials() == first
    assert weights_hash(yolov8n.network) == before


@pytest.mark.parametrize("kind", ["yolov8n", "yolo26n", "torchvision", "hf"])
def test_each_adapters_trace_matches_its_boxes_and_its_gradient_lowers_them(kind, tmp_path):
    if kind == "torchvision":
        detector = load(seeded_torchvision(SMALL_RCNN))
    elif kind == "hf":
        size = {"shortest_edge": 96, "longest_edge": 160}
        detector = load(f"hf:{tiny_huggingface(tmp_path, size)}")
    else:
        detector = load(shared(f"models/{kind}.pt"))
    module = getattr(detector, "model", None) or detector.network
    before = weights_hash(module)
    image = photo() if kind.startswith("yolo") else sample_image()[:426]
    crop = Crop(image[100:, :400], 0, 100, 640, 426)
    best = Detections.join(detector.detect([crop], 0.05)).best_first()
    planes = TensorCrop.of(crop).planes.float().requires_grad_()
    found, scores = detector.trace(TensorCrop(planes, 0, 100, 640, 426), 0.05)
    assert scores.max().item() == pytest.approx(best.scores[0], abs=0.02)
    assert np.abs(found.boxes - best.boxes[0]).max(axis=1).min() < 2
    (gradient,) = torch.autograd.grad(scores.max(), planes)
    nudged = (planes - 0.5 * gradient.sign()).detach()
    assert detector.trace(TensorCrop(nudged, 0, 100, 640, 426), 0.05)[1].max() < scores.max()
    assert weights_hash(module) == before


@pytest.mark.parametrize("make", [TileNetwork, BagNet])
def test_the_guards_trace_matches_its_cells(make):
    torch.manual_seed(0)
    network, image = make(2), photo()[:416, :416]
    runtime = start_runtime(network, "cpu")
    x_reach, y_reach = network.reach(416, 416)
    cells = np.concatenate(network.scores(run_network(network, runtime, image))).reshape(
        len(y_reach), len(x_reach), -1
    )
    planes = torch.from_numpy(image).permute(2, 0, 1).float().requires_grad_()
    traced = network.trace(planes, np.array([3, 4, 5]), np.array([7, 8]))
    assert traced.detach().numpy().ravel() == pytest.approx(
        cells[7:9, 3:6].max(axis=2).clip(0).ravel(), rel=0.01, abs=1e-6
    )
    assert traced.requires_grad
