"""What the first release stored must open, and mean what it meant."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import safetensors.torch
import torch
import yaml

import certify
from certify.art.cnn import Cnn, CnnDescription
from certify.art.model_file import load_model
from certify.config import Config, load_config
from certify.defense.guard.guard import Guard
from certify.defense.guard.tiles import TileNetwork
from certify.evaluation import claim
from certify.evaluation.attack_model import read_attack
from certify.evaluation.model import read_report
from certify.migrations import FORMAT_1_KEYS, KEYS_ADDED_SINCE, overlaid
from tests.support.scenes import edit_json

STORED = Path(__file__).with_name("format1")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "project"))
    return Path()


@pytest.mark.parametrize("run", ["run", "guarded"])
def test_a_stored_run_verifies_and_is_left_unchanged(run, cli, project):
    outcome = cli("verify", run, "--rerun", 2, "--model", "blocks.py:Blocks")
    assert outcome.code == 0, outcome
    for path in (STORED / run).glob("*.*"):
        assert Path(run, path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("run", ["run", "guarded"])
def test_a_stored_run_gives_the_same_results(run, cli, project):
    old = json.loads((STORED / run / "report.json").read_text())
    certify.rederive(run)
    new = json.loads(Path(run, "report.json").read_text())
    assert (old["format"], new["format"]) == (1, 2)
    for before, after in zip(old["objects"], new["objects"], strict=True):
        assert before.items() <= after.items()
    for detector in ("plain", "defended"):
        for figure in ("precision", "recall", "ap50", "true_boxes", "false_boxes"):
            assert old[detector][figure] == new[detector][figure]
    assert old["provenance"]["hashes"].items() <= new["provenance"]["hashes"].items()
    assert load_config(f"{run}/certified.yaml").defense == read_report(STORED / run).config.defense
    assert cli("verify", run).code == 0


def test_a_stored_run_passes_its_policy_and_serves_as_a_baseline(cli, project):
    shutil.copy("run/report.json", "baseline.json")
    gate = ("gate", "run", "--policy", "policy.yaml", "--baseline", "baseline.json")
    assert cli(*gate).code == 0
    certify.run("blocks.py:Blocks", "scenes/labels.json", config="run/certified.yaml", out="run")
    assert cli(*gate).code == 0


def test_a_stored_attack_stays_with_its_claim(cli, project):
    assert read_attack(Path("run"), read_report(Path("run"))).attacked == 2
    assert read_attack(Path("run"), certify.rederive("run")).attacked == 2
    assert read_attack(Path("run"), certify.rederive("run", patch="13px")) is None


def reword(old, new):
    def change(report):
        assert old in report["claim"]["statement"]
        report["claim"]["statement"] = report["claim"]["statement"].replace(old, new)

    return change


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: r["defended"].update(precision=0.5), "defended.precision"),
        (lambda r: r["certified"]["far"].update(interval=[0.6, 0.7]), "far.interval"),
        (lambda r: r["data"].update(source="/project/other.json"), "data.source"),
        (lambda r: r["data"].update(distinct_images=4), "distinct_images"),
        (lambda r: r["data"].update(overlaps=[]), "overlaps"),
        (lambda r: r["provenance"].update(model="best.pt"), "provenance.model"),
        (lambda r: r.pop("guard"), "report.guard"),
        (lambda r: r["images"][0].pop("alert"), "alert"),
        (lambda r: r["objects"][0].pop("guard"), "guard"),
        (reword("8 of the 8", "80 of the 80"), "report.claim"),
        (reword("1% of", "8% of"), "report.claim"),
        (reword("one patch", "two patches"), "report.claim"),
        (reword(" (all but blue)", ""), "report.claim"),
    ],
)
def test_every_fact_of_a_stored_report_is_still_checked(change, cause, cli, project):
    edit_json(Path("guarded/report.json"), change)
    outcome = cli("verify", "guarded")
    assert (outcome.code, cause in outcome.out) == (1, True), outcome.out


def test_a_new_report_cannot_pose_as_an_old_one(cli, finished):
    edit_json(finished / "report.json", lambda report: report.update(format=1))
    assert "report.format is 1" in cli("verify", finished).out


def test_rewording_does_not_void_a_report(cli, finished, monkeypatch):
    monkeypatch.setattr(claim, "_not_claimed", lambda threat: ["Nothing else is claimed."])
    assert cli("verify", finished).code == 0


def test_every_config_key_has_a_format_1_meaning():
    """If this fails, add the new key to KEYS_ADDED_SINCE."""
    pinned = overlaid(FORMAT_1_KEYS, KEYS_ADDED_SINCE)
    assert load_config({"format": 1}).model_dump() == {"format": 2, **pinned}
    assert load_config({"format": 1}).model_fields_set >= Config().model_dump().keys()


@pytest.mark.parametrize("name", ["run/certified.yaml", "tuned.yaml"])
def test_a_stored_config_keeps_its_defence(name):
    stated = yaml.safe_load((STORED / name).read_text())["defense"]
    meant = stated | KEYS_ADDED_SINCE.get("defense", {})
    assert load_config(STORED / name).defense.model_dump() == meant
    assert load_config(STORED / name, base=Config()).defense.model_dump() == meant


def test_evidence_of_a_later_release_is_refused_by_name(cli, project):
    with closing(sqlite3.connect("run/evidence.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 3")
    outcome = cli("report", "run")
    assert (outcome.code, "evidence format 3 is unknown" in outcome.err) == (2, True)


def test_a_stored_guard_opens(tmp_path):
    header = (STORED / "guard-header.json").read_text()
    path = tmp_path / "guard.safetensors"
    safetensors.torch.save_file(TileNetwork(3).state_dict(), path, {"patchcert.guard": header})
    info = Guard(path).identity.info.model_dump()
    assert all(info[key] == value for key, value in json.loads(header).items() if key != "format")


def test_stored_classifiers_open(tmp_path):
    header = (STORED / "cnn-header.json").read_text()
    weights = Cnn(CnnDescription.model_validate_json(header), "cpu").state_dict()
    path = tmp_path / "cnn.safetensors"
    contiguous = {name: tensor.contiguous() for name, tensor in weights.items()}
    safetensors.torch.save_file(contiguous, path, {"patchcert.classifier": header})
    assert load_model(path).description.task.classes == ["green", "red"]

    brain = load_model(STORED / "brain.safetensors")
    side = brain.description.side
    images = torch.randint(90, (2, 3, side, side), generator=torch.Generator().manual_seed(0))
    assert brain.scores(images.byte()).shape == (2, 2)
