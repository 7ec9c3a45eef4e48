import dataclasses
import json
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

import certify
from certify import DefendedDetector, InputError
from certify.data.images import ImageFile
from certify.evaluation.model import read_report
from certify.runs.folder import holding
from detectors import as_detector
from tests.support.oracles import overlap
from tests.support.scenes import FACTORY, Blocks, edit_json
from tests.support.shared import ROOT

PASSES_AN_IMAGE = 81


def counting(**identity):
    """A detector whose identity is complete, as a built-in adapter's is."""
    blocks = Blocks()
    detector = as_detector(blocks)
    detector.identity = dataclasses.replace(detector.identity, complete=True, **identity)
    return blocks, detector


def test_the_command_and_the_function_agree(cli, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli("run", FACTORY, scenes)
    report = certify.run(FACTORY, scenes)
    (folder,) = (tmp_path / "reports").iterdir()
    assert outcome.code == 0
    assert read_report(folder) == report
    assert [report.by_class[name].far.recall for name in ("red", "green", "blue")] == [1, 1, 0]
    assert (report.plain.recall, report.data.objects, report.certified.far.certified) == (1, 12, 8)
    assert "66.7%" in outcome.out and "8/12" in outcome.out
    assert json.loads((folder / "report.json").read_text())["objects"][0]["class"] == "red"


def test_the_deployed_detector_withstands_a_patch_where_it_is_certified(finished, scenes):
    item = next(item for item in read_report(finished).objects if item.anywhere)
    clean = ImageFile.read(scenes.with_name(item.image)).decode()

    def blinded(images):
        return [([], [], []) if (image == 123).any() else Blocks()([image])[0] for image in images]

    blinded.names = Blocks().names
    defended = DefendedDetector(blinded, read_report(finished).config)
    for x, y in np.random.default_rng(0).integers(0, 110, (10, 2)):
        patched = clean.copy()
        patched[y : y + 14, x : x + 14] = 123
        found = defended(patched)
        assert found.recovered.all()
        assert any(overlap(box, item.box) for box in found.boxes[found.labels == 0])


@pytest.mark.parametrize(
    "changes",
    [
        {"threat": {"patch": "20%"}},
        {"threat": {"patch": "3x40px", "min_coverage": 0.4}},
        {"defense": {"inner_threshold": 0.2, "base_threshold": 0.5}},
    ],
)
def test_other_questions_need_no_model(changes, scenes, tmp_path):
    first = certify.run(FACTORY, scenes, out=tmp_path / "a")
    fresh = certify.run(FACTORY, scenes, out=tmp_path / "b", config=changes)
    for image in scenes.parent.glob("*.png"):
        image.unlink()
    derived = certify.rederive(tmp_path / "a", config=changes)
    assert derived.objects == fresh.objects != first.objects
    assert derived.certified == fresh.certified
    assert certify.rederive(tmp_path / "a") == first


def test_evidence_follows_content_and_not_names(scenes, tmp_path):
    def passes(config=None, **identity):
        blocks, detector = counting(**identity)
        certify.run(detector, scenes, out=tmp_path / "run", config=config)
        return blocks.calls

    assert passes() == 4 * PASSES_AN_IMAGE
    assert passes() == passes({"defense": {"edge_threshold": 0.9}}) == 0
    for key in ("weights", "preprocessing", "runtime", "device", "precision"):
        assert passes(**{key: "other"}) == 4 * PASSES_AN_IMAGE
    assert passes({"defense": {"views": "mask"}}) > 0
    assert passes({"defense": {"inner_threshold": 0.05}}) > 0
    Image.new("RGB", (160, 120)).save(scenes.parent / "scene01.png")
    assert passes() == PASSES_AN_IMAGE
    assert not any(
        item.far for item in read_report(tmp_path / "run").objects if item.image == "scene01.png"
    )


def test_a_factorys_unseen_weights_are_noticed(scenes, tmp_path):
    assert certify.run(Blocks(), scenes, out=tmp_path).certified.far.certified == 8
    same = Blocks()
    assert certify.run(same, scenes, out=tmp_path).certified.far.certified == 8
    assert same.calls == 3 * 4
    assert certify.run(Blocks(confidence=0.5), scenes, out=tmp_path).certified.far.certified == 0


def test_a_killed_run_resumes(cli, finished, scenes, tmp_path):
    script = f"""
import os, certify
from tests.support.oracles import overlap
from tests.support.scenes import FACTORY
kill = lambda done, total: done == 2 and os.kill(os.getpid(), 9)
certify.run(FACTORY, {str(scenes)!r}, out={str(finished)!r}, config=CONFIG, progress=kill)
"""
    config = {"defense": {"lines": 5}}
    assert (
        subprocess.run(
            [sys.executable, "-c", script.replace("CONFIG", repr(config))], cwd=ROOT
        ).returncode
        == -9
    )
    for command in (["report"], ["gate", "--policy", ROOT / "configs/policy.yaml"]):
        outcome = cli(*command, finished)
        assert (outcome.code, "unfinished" in outcome.err) == (2, True)
    steps = []
    resumed = certify.run(
        FACTORY, scenes, out=finished, config=config, progress=lambda done, _: steps.append(done)
    )
    assert steps == [2, 3, 4]
    assert (
        resumed.objects == certify.run(FACTORY, scenes, out=tmp_path / "b", config=config).objects
    )


def test_a_truncated_image_stops_the_run_and_keeps_the_rest(scenes, tmp_path):
    path = scenes.parent / "scene02.png"
    whole = path.read_bytes()
    path.write_bytes(whole[:5000])
    with pytest.raises(InputError, match=r"scene02\.png"):
        certify.run(counting()[1], scenes, out=tmp_path)
    path.write_bytes(whole)
    blocks, detector = counting()
    certify.run(detector, scenes, out=tmp_path)
    assert blocks.calls == 2 * PASSES_AN_IMAGE


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run nope.pt DATA --out RUN", "nope.pt: no such file"),
        ("run MODEL nope.json --out RUN", "nope.json: no such file"),
        ("run MODEL DATA --out RUN --classes cat", "no class 'cat'"),
        ("run MODEL DATA --out RUN --patch 121px", "larger than the image (160x120)"),
        ("run MODEL DATA --out RUN --config nope", "nope: no such file"),
        ("run MODEL DATA --out DATA", "labels.json"),
        ("report RUN --patch 200x2px", "larger than the image"),
        ("report RUN --patch big", "neither a share"),
        ("report RUN --config LOW", "edge_threshold 0.01 is below the evidence"),
        ("report RUN --config objectseeker", "the evidence is for views: crop"),
        ("report nowhere", "no such file"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(
    arguments, cause, cli, finished, scenes, tmp_path
):
    (tmp_path / "low.yaml").write_text("defense: {edge_threshold: 0.01}")
    words = {"MODEL": FACTORY, "DATA": scenes, "RUN": finished, "LOW": tmp_path / "low.yaml"}
    before = {path: path.read_bytes() for path in finished.glob("[!.]*")}
    outcome = cli(*(words.get(word, word) for word in arguments.split()))
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert cause in outcome.err
    assert {path: path.read_bytes() for path in finished.glob("[!.]*")} == before
    # The report is kept, but does not pass for a run that was refused.
    (tmp_path / "policy.yaml").write_text("min_precision: 0")
    assert cli("gate", finished, "--policy", tmp_path / "policy.yaml").code == 2 * (
        arguments.startswith("run") and "RUN" in arguments
    )


def test_classes_select_objects_and_never_filter_the_output(scenes, tmp_path):
    every = certify.run(FACTORY, scenes, out=tmp_path, config={"defense": {"match_class": False}})
    green = certify.rederive(tmp_path, classes=["Green"])
    assert green.objects == [item for item in every.objects if item.name == "green"]
    assert (green.data.objects, green.data.ignored, green.plain.false_boxes) == (4, 8, 0)


def test_limit_takes_the_first_images_by_name(scenes, tmp_path):
    edit_json(scenes, lambda document: document["images"].reverse())
    report = certify.run(FACTORY, scenes, out=tmp_path, limit=2)
    assert [image.name for image in report.images] == ["scene00.png", "scene01.png"]
    assert "the first 2 of 4 images" in report.claim.statement


def test_a_background_image_counts_its_false_boxes(scenes, tmp_path):
    edit_json(scenes, lambda document: document.update(annotations=document["annotations"][3:]))
    report = certify.run(FACTORY, scenes, out=tmp_path)
    assert (report.plain.precision, report.data.background, report.images[0].status) == (
        0.75,
        1,
        "background",
    )


def test_a_label_without_a_name_stops_the_run(scenes, tmp_path):
    edit_json(scenes, lambda document: document.update(annotations=document["annotations"][:1]))
    with pytest.raises(certify.ModelError, match="label 1, but `names` has 1"):
        certify.run(Blocks(["red"]), scenes, out=tmp_path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            "UPDATE passes SET boxes = CAST(substr(boxes, 1, 2000) || 'x' || "
            "substr(boxes, 2002) AS BLOB)",
            "damaged",
        ),
        ("DELETE FROM passes WHERE rowid = 2", "damaged"),
        ("UPDATE run SET record = CAST(replace(record, 'green', 'blue') AS BLOB)", "damaged"),
        ("PRAGMA user_version = 99", "format 99"),
    ],
)
def test_damaged_evidence_is_refused(damage, cause, finished):
    with closing(sqlite3.connect(finished / "evidence.sqlite", isolation_level=None)) as connection:
        connection.execute(damage)
    with pytest.raises(InputError, match=cause):
        certify.rederive(finished)


def test_two_commands_cannot_share_a_folder(finished, scenes):
    with holding(finished), pytest.raises(InputError, match="another certify command"):
        certify.run(FACTORY, scenes, out=finished)
    assert (finished / "report.json").exists()


@pytest.mark.parametrize("views", ["crop", "mask"])
def test_memory_does_not_grow_with_the_number_of_views(views):
    def nothing(images):
        return [([], [], [])]

    nothing.names = ["a"]
    image = np.zeros((600, 800, 3), np.uint8)
    tracemalloc.start()
    DefendedDetector(nothing, {"defense": {"views": views, "lines": 50}})(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * image.nbytes


def test_the_demo_takes_any_model(cli, tmp_path, yolov8n):
    outcome = cli("demo", "--model", yolov8n.source, "--out", tmp_path)
    assert outcome.code == 0
    assert "model-labelled" in outcome.out
    assert read_report(tmp_path).certified.far.certified >= 3


def test_a_factory_is_keyed_by_the_files_that_it_reads(scenes, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from tests.support.scenes import Blocks\n"
        "def make():\n"
        "    open(__file__ + '.weights').read()\n"
        "    return Blocks()\n"
    )

    def resumed_at(weights):
        (tmp_path / "mine.py.weights").write_text(weights)
        steps = []
        certify.run(
            f"{tmp_path}/mine.py:make",
            scenes,
            limit=1,
            out=tmp_path / "run",
            progress=lambda done, _: steps.append(done),
        )
        return steps[0]

    assert [resumed_at("a"), resumed_at("a"), resumed_at("b")] == [0, 1, 0]


def test_a_change_to_small_views_alone_is_noticed(scenes, tmp_path):
    class Fussy(Blocks):
        def __call__(self, images):
            return super().__call__(images) if images[0].size > 50_000 else [([], [], [])]

    Fussy.__qualname__ = Blocks.__qualname__
    assert certify.run(Blocks(), scenes, out=tmp_path).certified.close.certified
    assert not certify.run(Fussy(), scenes, out=tmp_path).certified.close.certified


@pytest.mark.parametrize(
    ("confidence", "cause"),
    [(np.random.default_rng(0).random, "a second time"), (sys.exit, "SystemExit")],
)
def test_a_detector_that_is_random_or_exits_certifies_nothing(confidence, cause, scenes, tmp_path):
    def unruly(images):
        return Blocks(confidence=0.8 + confidence() / 5)(images)

    unruly.names = Blocks().names
    with pytest.raises(certify.ModelError, match=cause):
        certify.run(unruly, scenes, out=tmp_path)


def test_the_detectors_own_depth_is_recorded_and_deployed(scenes, tmp_path):
    blocks, detector = counting()
    detector.view_depth = 0.4
    report = certify.run(detector, scenes, out=tmp_path)
    an_image, blocks.calls = blocks.calls / 4, 0
    assert report.config.defense.depth == 0.4 and an_image < PASSES_AN_IMAGE
    assert certify.rederive(tmp_path, config="default") == report
    with pytest.raises(InputError, match=r"the evidence is for depth: 0\.4"):
        certify.rederive(tmp_path, config={"defense": {"depth": 1}})
    detector.view_depth = 1  # as if a later release had another default
    DefendedDetector(detector, tmp_path / "certified.yaml")(np.zeros((120, 160, 3), np.uint8))
    assert blocks.calls == an_image
    certify.run(detector, scenes, out=tmp_path)
    assert blocks.calls == an_image + 4 * PASSES_AN_IMAGE
