"""`verify --rerun all`, and the gate on its record."""

import json
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import certify
from certify import DefendedDetector, InputError, ModelError
from certify.evaluation.model import read_report
from certify.proof.threat import LOCATIONS
from certify.review.rerun_views import needed_views
from detectors import load
from detectors.protocol import Grid
from tests.support import networks
from tests.support.scenes import FACTORY, Blocks, edit_json, make_scenes

FAINT = f"{__file__}:Faint"
FLOOR = {"min_certified": {"far": "60%"}}


class Faint(Blocks):
    """Like an export whose scores are lower."""

    def __init__(self, drop=0.4):
        super().__init__()
        self.drop = drop

    def _detect(self, image):
        boxes, scores, labels = super()._detect(image)
        return boxes, [max(score - self.drop, 0) for score in scores], labels


class Fitful(Blocks):
    """It finds nothing in most views, so that objects lack witnesses on some sides."""

    def _detect(self, image):
        return ([], [], []) if zlib.crc32(image.tobytes()) % 6 else super()._detect(image)


def verdicts(objects):
    return [[item[at] for at in LOCATIONS] for item in objects]


def both(first, second):
    pairs = zip(verdicts(first), verdicts(second), strict=True)
    return [[a and b for a, b in zip(*pair, strict=True)] for pair in pairs]


def run_again(finished, model, out):
    """The slow way to learn what a model certifies under the run's config."""
    data = make_scenes(out / "data", count=6)
    return certify.run(model, data, config=finished / "certified.yaml", out=out / "again")


def test_the_same_model_keeps_every_certificate_on_few_views(finished, cli):
    blocks, report = Blocks(), read_report(finished)
    result = certify.verify(finished, rerun="all", model=blocks)
    assert result and result.rerun.applied_to(report) == report
    assert 0 < blocks.calls < 6 * 81 / 4
    outcome = cli("verify", finished, "--rerun", "all")
    assert outcome.code == 0 and "Every certificate holds" in outcome.out
    assert str(finished.parent.parent) not in (finished / "rerun.json").read_text()


@pytest.mark.parametrize("patches", [1, 2])
def test_what_holds_is_what_a_whole_run_proves_and_the_margins_foretell(patches, scenes, tmp_path):
    config = {
        "defense": {"views": ["crop", "pairs"][patches - 1], "lines": [20, 4][patches - 1]},
        "threat": {"patches": patches},
    }
    report = certify.run(Blocks(), scenes, config=config, out=tmp_path / "run")
    margins = sorted({m for item in report.objects for _, m in item.margin if m is not None})
    assert len(margins) > 1
    drop = (margins[0] + margins[-1]) / 2 + 1e-4
    held = certify.verify(tmp_path / "run", rerun="all", model=Faint(drop)).rerun.objects
    whole = certify.run(Faint(drop), scenes, config=config, out=tmp_path / "whole")
    assert verdicts(held) == verdicts(whole.objects) != verdicts(report.objects)
    for item, now in zip(report.objects, held, strict=True):
        assert all(bool(now[at]) == ((item.margin[at] or 0) > drop) for at in LOCATIONS)


@pytest.mark.parametrize("patch", ["3px", "1%", "4x60px", "20%object"])
def test_leaving_out_needless_witnesses_loses_nothing(patch, scenes, tmp_path):
    report = certify.run(Fitful(), scenes, patch=patch, out=tmp_path)
    assert sum(map(len, needed_views(report))) < sum(len(i.witnesses) for i in report.objects)
    assert certify.verify(tmp_path, rerun="all", model=Fitful()).rerun.applied_to(report) == report


def test_a_better_model_adds_no_certificate(scenes, tmp_path):
    report = certify.run(Faint(), scenes, out=tmp_path)
    assert certify.verify(tmp_path, rerun="all", model=Blocks()).rerun.applied_to(report) == report


@pytest.mark.parametrize("grid", [Grid(3, 7), Grid(-500, 4)])
def test_only_views_that_the_other_defence_makes_count(grid, finished, tmp_path):
    def on_grid():
        detector = load(Blocks())
        detector.grid = lambda width, height: (grid, grid)
        return detector

    watched, shown = on_grid(), set()
    detect = watched.detect

    def watching(crops, floor):
        crops = list(crops)
        shown.update((c.left, c.top, c.left + c.width, c.top + c.height) for c in crops)
        return detect(crops, floor)

    watched.detect = watching
    held = certify.verify(finished, rerun="all", model=watched).rerun
    deployed = DefendedDetector(on_grid(), finished / "rerun.yaml")
    made = deployed.with_passes(np.zeros((120, 160, 3), np.uint8))[1].seen.views.rects
    listed = {witness.view for item in read_report(finished).objects for witness in item.witnesses}
    assert shown <= set(map(tuple, made.tolist())) and not listed <= shown
    whole = run_again(finished, on_grid(), tmp_path)
    assert verdicts(held.objects) == both(read_report(finished).objects, whole.objects)
    assert held.certified.far.certified > 0


def test_the_gate_counts_only_what_holds(finished, cli, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("min_certified: {far: 60%}\nrequire_rerun: true\n")
    gate = "gate", finished, "--policy", policy
    assert "rerun.json: no such file" in cli(*gate).err
    assert cli("verify", finished, "--rerun", "all").code == cli(*gate).code == 0
    outcome = cli("verify", finished, "--rerun", "all", "--model", FAINT)
    assert outcome.code == 1 and "not proved on this machine: far" in outcome.out
    assert cli(*gate).code == 1 and certify.gate(finished, FLOOR)
    assert "Faint" in (finished / "gate.html").read_text() and cli("verify", finished).code == 0


@pytest.mark.parametrize(
    "floors",
    [
        {"min_certified_by_class": {"green": {"far": "90%"}}},
        {"min_certified_by_group": {"cool": {"far": "40%"}}},
        {"min_certified_by_patch": {"8px": {"far": "60%"}}},
        {"min_certified": {"far": "20%"}, "bound": "lower"},
        {"requirements": [{"name": "g", "only": ["class=green"], **FLOOR}]},
        {"max_drop": {"far": "5%"}},
    ],
)
def test_every_kind_of_floor_is_judged_on_the_record(floors, finished, tmp_path):
    groups = {"class_groups": {"cool": ["green", "blue"]}}
    certify.rederive(finished, config={"defense": groups})
    baseline = shutil.copy(finished / "report.json", tmp_path)
    record = tmp_path / "target.json"
    certify.verify(finished, rerun="all", model=Faint(), out=record)
    policy = floors | {"threat": groups}
    assert certify.gate(finished, policy, baseline=baseline)
    assert not certify.gate(finished, policy, baseline=baseline, rerun=record)


def test_a_record_belongs_to_one_report_one_target_and_one_config(finished):
    certify.verify(finished, rerun="all", model=FAINT)

    def gate(required=True, **options):
        return certify.gate(finished, FLOOR | {"require_rerun": required}, **options)

    gate({"runtime": "python (Faint)"})
    for model in (FAINT, FACTORY):  # the factory's weights could have changed unseen
        with pytest.raises(InputError, match="cannot be compared with the rerun"):
            gate(model=model)
    with pytest.raises(InputError, match="requires a rerun with the precision 'bf16'"):
        gate({"precision": "bf16"})
    with pytest.raises(InputError, match="write true, false"):
        gate("jetson")
    certify.rederive(finished, patch="2%")
    with pytest.raises(InputError, match="about another report"):
        gate()
    certify.rederive(finished)
    gate()
    config = finished / "rerun.yaml"
    config.write_text(config.read_text().replace("lines: 20", "lines: 2"))
    with pytest.raises(InputError, match="is not the config"):
        gate()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: r["certified"]["far"].update(certified=18), "contradicts"),
        (lambda r: r["objects"][2]["largest_patch"].update(far=50), "contradicts"),
        (lambda r: r["objects"].pop(), "contradicts"),
        (lambda r: r.update(format=2), "rerun format 2 is unknown"),
        (lambda r: r.clear(), "not a record"),
    ],
)
def test_a_damaged_record_is_refused(change, cause, finished):
    edit_json(certify.verify(finished, rerun="all").record, change)
    with pytest.raises(InputError, match=cause):
        certify.gate(finished, FLOOR | {"require_rerun": True})


def test_a_failed_rerun_leaves_no_record(finished):
    class Restless(Blocks):
        def __call__(self, images):
            self.confidence -= 0.002
            return super().__call__(images)

    for model, cause in ((Blocks("abc"), "class names"), (Restless(), "a second time")):
        certify.verify(finished, rerun="all")
        with pytest.raises(ModelError, match=cause):
            certify.verify(finished, rerun="all", model=model)
        assert not list(finished.glob("rerun.*"))
    edit_json(finished / "report.json", lambda r: r["objects"][0]["margin"].update(far=0.9))
    result = certify.verify(finished, rerun="all")
    assert "margin.far" in result.faults[0] and not list(finished.glob("rerun.*"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--rerun some", "a number of objects, or all"),
        ("--precision bf16", "need --rerun"),
        ("--rerun 2 --out a.json", "need --rerun all"),
        ("--rerun all --out record.txt", "must name a .json"),
        ("--rerun all --out report.json", "would overwrite"),
        ("--rerun all --out certified.json", "would overwrite"),
        ("--rerun all --images .", "give --images"),
    ],
)
def test_bad_options_are_named(options, cause, finished, cli, monkeypatch):
    monkeypatch.chdir(finished)
    outcome = cli("verify", ".", *options.split())
    assert outcome.code == 2 and cause in outcome.err


def test_a_format_1_run_with_moved_images(cli, tmp_path, monkeypatch):
    stored = Path(__file__).parents[1] / "evidence/format1"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "old"))
    Path("scenes").rename("moved")
    options = "--rerun", "all", "--model", "blocks.py:Blocks", "--images", "moved"
    assert cli("verify", "run", *options).code == 0
    gate = "gate", "run", "--policy", "policy.yaml", "--baseline", stored / "run"
    assert cli(*gate, "--rerun", "run/rerun.json").code == 0
    DefendedDetector("blocks.py:Blocks", "run/rerun.yaml")


@pytest.mark.filterwarnings("ignore")
def test_an_export_is_deployed_with_the_config_that_its_rerun_wrote(cli, tmp_path, monkeypatch):
    import detectors.runtimes.openvino  # noqa: F401 (keeps the exporter's OpenVINO offline)

    monkeypatch.chdir(tmp_path)
    model, data = networks.tiny_yolo(tmp_path / "best.pt"), make_scenes("data", count=2)
    thresholds = {"inner_threshold": 0.3, "edge_threshold": 0.3, "match_class": False}
    config = {"defense": {"lines": 4, **thresholds}}
    report = certify.run(model, data, config=config, device="cpu", out="run")
    networks.ultralytics_model(model).export(format="onnx", imgsz=networks.IMGSZ, simplify=False)
    detect = "detect", "best.onnx", "data", "--out", "found", "--config"
    assert "--rerun all" in cli(*detect, "run/certified.yaml").err

    held = certify.verify("run", rerun="all", model="best.onnx", device="cpu").rerun
    whole = certify.run("best.onnx", data, config="run/certified.yaml", device="cpu", out="whole")
    assert verdicts(held.objects) == both(held.objects, whole.objects)
    assert held.certified.far.certified > 0
    assert cli(*detect, "run/rerun.yaml").code == 0
    ran = json.loads(Path("found/images.json").read_text())["deployment"]["ran"]
    assert ran["weights"] == held.ran.weights != report.provenance.hashes.weights
    with pytest.raises(ModelError, match="the weights differ"):
        DefendedDetector(model, "run/rerun.yaml")

    batching = load(model, device="cpu")
    batching.identity = replace(batching.identity, runtime="torch")  # as on CUDA
    views = DefendedDetector(batching, report.config).with_passes(np.zeros((120, 160, 3), np.uint8))
    every_view = 2 * len(views[1].seen.views)
    assert certify.verify("run", rerun="all", model=batching).rerun.views_run == every_view


def test_one_python_object_does_not_pass_for_another(scenes, tmp_path):
    certify.run(Blocks(), scenes, out=tmp_path / "run")
    certify.verify(tmp_path / "run", rerun="all", model=Faint(0.01))
    with pytest.raises(InputError, match="cannot be compared with the rerun"):
        certify.gate(tmp_path / "run", FLOOR | {"require_rerun": True}, model=Blocks())
