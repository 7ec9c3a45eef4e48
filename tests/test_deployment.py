"""A certified config deploys only what was certified."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import certify
from certify import DefendedDetector, InputError, ModelError
from certify.config import load_config
from certify.files import file_hash
from detectors import load
from tests.support import networks
from tests.support.scenes import FACTORY, Blocks, make_scenes

CONFIG = {"defense": {"lines": 2, "edge_threshold": 0.2}}


@pytest.fixture(scope="module")
def yolo(tmp_path_factory):
    """A folder with a tiny YOLO, its data and its run."""
    folder = tmp_path_factory.mktemp("yolo")
    model, data = networks.tiny_yolo(folder / "best.pt"), make_scenes(folder / "data", count=1)
    certify.run(model, data, config=CONFIG, device="cpu", out=folder / "run")
    return folder


@pytest.fixture
def project(scenes, tmp_path, monkeypatch):
    """The working folder, with the run of a factory that reads its weights from a file."""
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(
        "from pathlib import Path\n"
        "from tests.support.scenes import Blocks\n"
        "def make(): return Blocks(confidence=float(Path('weights.txt').read_text()))\n"
    )
    Path("weights.txt").write_text("0.9")
    certify.run("mine.py:make", scenes, config=CONFIG, out="run")
    return tmp_path


def test_other_weights_settings_or_precision_are_refused(yolo, cli, tmp_path):
    model, config = yolo / "best.pt", yolo / "run/certified.yaml"
    assert yaml.safe_load(config.read_text())["certified_with"]["weights"] == file_hash(model)
    DefendedDetector(shutil.copy(model, tmp_path / "renamed.pt"), config)
    with pytest.raises(ModelError, match="the weights differ"):
        DefendedDetector(networks.tiny_yolo(tmp_path / "other.pt", two_heads=True), config)
    with pytest.raises(ModelError, match=r"its settings are .*nms_iou 0\.5"):
        DefendedDetector(load(model, nms_iou=0.5), config)
    detect = "detect", FACTORY, yolo / "data/scene00.png", "--config", config
    outcome = cli(*detect, "--out", tmp_path / "found")
    assert outcome.code == 2 and "the weights differ" in outcome.err
    assert not (tmp_path / "found").exists()


def test_the_certified_precision_is_the_default(yolo):
    config = load_config(yolo / "run/certified.yaml")
    in_bf16 = config.bound_to(config.certified_with.model_copy(update={"precision": "bf16"}))
    with pytest.raises(ModelError, match="its precision is fp32, not bf16"):
        DefendedDetector(yolo / "best.pt", in_bf16, precision="fp32")
    try:
        load(yolo / "best.pt", "bf16", "cpu")
    except ModelError:
        pytest.skip("this CPU has no bf16")
    assert DefendedDetector(yolo / "best.pt", in_bf16, device="cpu").binding.precision == "bf16"


def test_a_factory_is_bound_with_the_files_that_it_reads(project):
    DefendedDetector("mine.py:make", "run/certified.yaml")
    with pytest.raises(ModelError, match="the weights differ"):
        DefendedDetector(Blocks(), "run/certified.yaml")
    Path("weights.txt").write_text("0.8")
    with pytest.raises(ModelError, match="a file that the factory reads differs"):
        DefendedDetector.from_run("run")


def test_an_edited_config_is_refused_until_its_binding_is_deleted(finished):
    keys = yaml.safe_load((finished / "certified.yaml").read_text())
    keys["defense"]["edge_threshold"] = 0.9
    with pytest.raises(InputError, match="edited after it was certified"):
        DefendedDetector(FACTORY, keys)
    del keys["certified_with"]
    assert DefendedDetector(Blocks(), keys).defense.edge_threshold == 0.9


def test_a_config_that_an_editor_saved_again_is_accepted(finished):
    path = finished / "certified.yaml"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert DefendedDetector.from_run(finished).binding == load_config(path).certified_with


@pytest.mark.parametrize("change", [{"weights": "0" * 64}, None])
def test_verify_notices_an_edited_or_deleted_binding(change, cli, finished):
    path = finished / "certified.yaml"
    config = load_config(path)
    path.write_text(
        config.bound_to(change and config.certified_with.model_copy(update=change)).to_yaml()
    )
    assert "not the config that was certified" in cli("verify", finished).out


def test_from_run_finds_the_model_from_any_folder(project, monkeypatch):
    monkeypatch.chdir(project / "data")
    image = np.zeros((120, 160, 3), np.uint8)
    image[10:60, 10:60, 0] = 255
    assert DefendedDetector.from_run(project / "run")(image).scores.tolist() == [0.9]
    assert Path.cwd() == project / "data"


def test_from_run_needs_only_the_config_if_it_is_given_the_model(project):
    Path("run/evidence.sqlite").unlink()
    assert DefendedDetector.from_run("run", model="mine.py:make").defense.lines == 2
    with pytest.raises(InputError, match="give `model`"):
        DefendedDetector.from_run("run")
    with pytest.raises(InputError, match="no such file"):
        DefendedDetector.from_run("data")


def test_a_model_that_was_in_memory_must_be_given_again(scenes, tmp_path):
    certify.run(Blocks(), scenes, config=CONFIG, out=tmp_path)
    assert DefendedDetector.from_run(tmp_path, model=Blocks()).binding.weights is None
    for call in (DefendedDetector.from_run, lambda run: certify.verify(run, rerun="all")):
        with pytest.raises(InputError, match="a Blocks object in memory"):
            call(tmp_path)


def test_a_format_1_config_takes_any_model_but_its_run_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "evidence/format1", tmp_path / "old"))
    assert DefendedDetector(Blocks(), "run/certified.yaml").config.certified_with is None
    assert DefendedDetector.from_run("run", model="blocks.py:Blocks").config.certified_with
    with pytest.raises(ModelError, match="the weights differ"):
        DefendedDetector.from_run("run", model=FACTORY)


def test_new_certificates_can_start_from_a_certified_config(project, scenes):
    given = {"config": "run/certified.yaml"}
    certify.run(FACTORY, scenes, **given, out="second")
    certify.rederive("second", **given)
    DefendedDetector(FACTORY, "second/certified.yaml")
    assert certify.verify("second")
    certify.tune(FACTORY, scenes, **given, max_precision_loss=5, lines=[2], out="tuned.yaml")
    assert load_config("tuned.yaml").certified_with is None


def test_detect_records_what_it_ran(project, cli):
    def detect(*options):
        outcome = cli("detect", project / "mine.py:make", "data", *options, "--out", "found")
        assert outcome.code == 0 and str(project) not in Path("found/images.json").read_text()
        return outcome.out, json.loads(Path("found/images.json").read_text())["deployment"]

    certified = load_config("run/certified.yaml")
    said, record = detect("--config", "run/certified.yaml")
    assert record["ran"] == record["certified_with"] == certified.certified_with.model_dump()
    assert record["config"]["defense"]["lines"] == 2 and "--rerun all" not in said
    assert detect()[1]["certified_with"] is None
    elsewhere = certified.certified_with.model_copy(update={"device": "a GPU"})
    Path("moved.yaml").write_text(certified.bound_to(elsewhere).to_yaml())
    assert "on a GPU, but this is" in detect("--config", "moved.yaml")[0]


def test_other_class_names_or_an_added_hook_are_refused(scenes, tmp_path):
    model = networks.seeded_torchvision(networks.SMALL_RCNN, min_size=64, max_size=96)
    model.names = ["background", "red", "green", "blue"]
    certify.run(model, scenes, limit=1, config={"defense": {"lines": 1}}, out=tmp_path / "run")
    DefendedDetector.from_run(tmp_path / "run", model=model)
    model.names.reverse()
    with pytest.raises(ModelError, match="class names differ"):
        DefendedDetector.from_run(tmp_path / "run", model=model)
    model.names.reverse()
    model.backbone.register_forward_hook(lambda *_: None)
    with pytest.raises(ModelError, match="custom layers or hooks"):
        DefendedDetector.from_run(tmp_path / "run", model=model)


def test_from_run_refuses_an_edited_config_without_its_binding(project):
    config = yaml.safe_load(Path("run/certified.yaml").read_text())
    del config["certified_with"]
    config["defense"]["edge_threshold"] = 0.99
    Path("run/certified.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(InputError, match="edited after it was certified"):
        DefendedDetector.from_run("run")


def test_the_gate_takes_only_the_export_that_was_rerun(yolo, tmp_path):
    run = shutil.copytree(yolo / "run", tmp_path / "run")
    other = networks.tiny_yolo(tmp_path / "other.pt", two_heads=True)
    certify.verify(run, rerun="all", model=other)
    policy = {"min_certified": {"far": 0}, "require_rerun": True}
    assert certify.gate(run, policy, model=other)
    with pytest.raises(InputError, match="the rerun is not of this model"):
        certify.gate(run, policy, model=yolo / "best.pt")
