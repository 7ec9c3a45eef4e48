"""The config's `detector:` section reaches every command that loads the model."""

import json

import pytest
import torch
import yaml

import certify
from certify.config import Config
from certify.evidence.origins import recorded_settings
from certify.evidence.store import open_evidence
from certify.runs.cluster.model_bundle import ModelBundle
from certify.runs.reload import reload_certified
from certify.training.guard import training
from detectors import ModelError, load
from detectors.protocol import LoadOptions
from detectors.runtimes.torch import torch_threads
from tests.support.networks import ultralytics_model
from tests.support.scenes import FACTORY, NAMES, make_scenes

SETTINGS = {"imgsz": [96, 128], "nms_iou": 0.5}
CONFIG = {"detector": SETTINGS, "defense": {"lines": 2, "edge_threshold": 0.2}}
PREPROCESSING = "letterbox to 128x96, stride 32, nms_iou 0.5"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_scenes(tmp_path_factory.mktemp("data"), count=2)


@pytest.fixture(scope="module")
def run(yolo_file, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    certify.run(yolo_file, data, config=CONFIG, device="cpu", out=folder)
    return folder


def stated(path):
    return yaml.safe_load(path.read_text())["detector"]


def test_a_run_records_the_settings_and_deployment_uses_them(run, yolo_file):
    report = json.loads((run / "report.json").read_text())
    assert report["provenance"]["preprocessing"] == PREPROCESSING
    assert stated(run / "certified.yaml") == report["config"]["detector"] == SETTINGS
    for model in (yolo_file, ultralytics_model(yolo_file)):
        defended = certify.DefendedDetector(model, run / "certified.yaml")
        assert defended.detector.identity.preprocessing == PREPROCESSING
    with pytest.raises(ModelError, match="imgsz"):
        certify.DefendedDetector(load(yolo_file), run / "certified.yaml")


def test_a_loaded_detector_brings_its_settings(run, yolo_file, data, tmp_path):
    detector = load(yolo_file, device="cpu", **SETTINGS)
    certify.run(detector, data, config={"defense": CONFIG["defense"]}, out=tmp_path)
    assert (tmp_path / "certified.yaml").read_text() == (run / "certified.yaml").read_text()
    with pytest.raises(ModelError, match=r"nms_iou: 0\.6"):
        certify.run(detector, data, config={"detector": {"nms_iou": 0.6}}, out=tmp_path)


def test_report_keeps_the_settings_and_cannot_change_them(run):
    assert certify.rederive(run, config={"threat": {"patch": "1%"}}).config.detector.nms_iou == 0.5
    with pytest.raises(certify.InputError, match=r"max_det.*certify run"):
        certify.rederive(run, config={"detector": {"max_det": 5}})


@pytest.mark.parametrize("command", ["verify", "attack", "detect", "tune", "guard"])
def test_each_command_loads_the_model_with_them(
    command, run, yolo_file, data, cli, monkeypatch, tmp_path
):
    from detectors.yolo import checkpoint

    loaded, build = [], checkpoint.build_detector

    def build_and_note(*arguments):
        loaded.append(build(*arguments))
        return loaded[-1]

    def stop(*_, **__):
        raise SystemExit(0)

    monkeypatch.setattr(checkpoint, "build_detector", build_and_note)
    monkeypatch.setattr(training, "train_guard", stop)
    given = "--config", run / "certified.yaml", "--out", tmp_path / "out.yaml"
    tuning = "--max-precision-loss", 100, "--evidence", run
    outcome = cli(
        *{
            "verify": ("verify", run, "--rerun", 2),
            "attack": ("attack", run, "--limit", 1, "--steps", 2, "--objects", "all"),
            "detect": ("detect", yolo_file, data.parent / "scene00.png", *given),
            "tune": ("tune", yolo_file, data, *given, *tuning),
            "guard": ("guard", "train", data, "--model", yolo_file, *given),
        }[command]
    )
    assert outcome.code == 0, outcome.err
    assert [detector.identity.preprocessing for detector in loaded] == [PREPROCESSING]
    if command == "tune":
        assert stated(tmp_path / "out.yaml") == SETTINGS


def test_a_cluster_worker_loads_the_model_with_them(yolo_file, tmp_path):
    options = LoadOptions(device="cpu", settings=Config(**CONFIG).detector)
    worker = ModelBundle.pack(str(yolo_file), None, None, None, options).unpack(tmp_path)
    assert worker.setup.identity.preprocessing == PREPROCESSING


def test_an_attack_uses_the_device_and_threads_of_the_run(rcnn, data, monkeypatch, tmp_path):
    config = {
        "detector": {"min_size": 64},
        "defense": {"lines": 1},
        "class_map": dict(zip(NAMES, "123", strict=True)),
    }
    with torch_threads(1):
        report = certify.run(rcnn, data, config=config, limit=1, device="cpu", out=tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with open_evidence(tmp_path) as evidence, torch_threads(2):
        record = evidence.record()
        defended = reload_certified(record, report.config, rcnn, None, None, None)
    assert defended.detector.identity == record.identity


def test_a_format_1_run_keeps_its_norm_eps():
    old = "FasterRCNN, sides (800, 1333), norm eps [0.0]"
    assert recorded_settings(Config(), old).norm_eps == 0


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ("imgsz: 320", "does not apply"),
        ("iou: 0.5", "detector.iou"),
        ("imgsz: 1280x720", "[height, width]"),
    ],
)
def test_a_bad_setting_is_named(section, cause, data, cli, tmp_path):
    (tmp_path / "c.yaml").write_text(f"detector:\n  {section}")
    outcome = cli("run", FACTORY, data, "--config", tmp_path / "c.yaml", "--out", tmp_path / "run")
    assert outcome.code == 2 and cause in outcome.err
