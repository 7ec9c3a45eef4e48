import subprocess
import sys

import pytest

import certify
from certify.config import load_config
from certify.evidence.store import open_evidence
from certify.proof import certificate
from certify.review import certificates, second_process
from tests.support.scenes import edit_json
from tests.support.shared import ROOT
from tests.support.traits import Traits


def test_honest_reports_verify(cli, finished):
    assert cli("verify", finished, "--rerun", 3).code == 0
    certify.rederive(
        finished, config={"threat": {"patch": "9x30px", "min_coverage": 0.3}}, classes=["red"]
    )
    assert cli("verify", finished).code == 0


def flip(row, location):
    def change(report):
        item = report["objects"][row]
        item[location] = not item[location]
        report["certified"][location]["certified"] += 1 if item[location] else -1

    return change


def borrow_witnesses(report):
    red, _, blue = report["objects"][:3]
    blue.update({key: red[key] for key in ("witnesses", "far", "close", "over", "anywhere")})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (flip(2, "far"), "far is True, but its witnesses give False"),
        (flip(0, "over"), "over is False"),
        (lambda r: r["objects"][2].update(close=None), "close is None"),
        (lambda r: r["objects"][2].update(close="true"), "not a report"),
        (lambda r: r["objects"][0]["largest_patch"].update(over=119), "largest patch of 119"),
        (borrow_witnesses, "guarantees nothing"),
        (
            lambda r: r["objects"][0]["witnesses"][0].update(view=[0, 0, 1, 1]),
            "not in the evidence",
        ),
        (lambda r: r["objects"][0]["witnesses"][0].update(score=1.0), "not in the evidence"),
        (lambda r: r["objects"].pop(2), "17 entries"),
        (lambda r: r["objects"][0].update(image="other.png"), "no such image"),
        (lambda r: r["objects"][2].update(box=[0, 0, 1, 1]), "box"),
        (lambda r: r["certified"]["far"].update(total=12), "far is 12/12"),
        (lambda r: r["certified"]["far"].update(recall=0.9), "certified.far.recall"),
        (lambda r: r["certified"]["far"].update(interval=[0.6, 0.7]), "interval"),
        (lambda r: r["by_class"]["blue"]["far"].update(certified=6), "by_class.blue"),
        (lambda r: r["defended"].update(precision=0.5), "defended.precision"),
        (lambda r: r["config"]["threat"].update(patch="20%"), "its witnesses give"),
        (lambda r: r["config"]["defense"].update(lines=30), "the evidence is for"),
        (lambda r: r["provenance"].update(precision="bf16"), "provenance.precision"),
    ],
)
def test_any_edit_is_caught(change, cause, cli, finished):
    edit_json(finished / "report.json", change)
    outcome = cli("verify", finished)
    assert (outcome.code, cause in outcome.out) == (1, True), outcome.out


def test_a_fault_in_the_certifier_is_caught(cli, finished, monkeypatch):
    monkeypatch.setattr(
        certificate, "unwitnessed_positions", lambda lines, patch: lines * 0 + [1, 1, 0, 0]
    )
    certify.rederive(finished)
    assert cli("verify", finished).code == 1


def test_a_large_run_is_checked_in_another_process(finished, monkeypatch):
    monkeypatch.setattr(second_process, "_OBJECTS_WORTH_A_PROCESS", 1)
    monkeypatch.setattr(certificates.CertificateCheck, "faults", None)  # only in this process
    edit_json(finished / "report.json", flip(2, "far"))
    assert "but its witnesses give False" in certify.verify(finished).faults[0]


def test_rerun_notices_a_model_that_no_longer_agrees(cli, scenes, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "from tests.support.scenes import Blocks\n"
        "def make(): return Blocks(confidence=float(open('weights.txt').read()))\n"
    )
    (tmp_path / "weights.txt").write_text("0.9")
    monkeypatch.chdir(tmp_path)
    certify.run("mine.py:make", scenes, out="run")
    monkeypatch.chdir(scenes.parent)
    assert cli("verify", tmp_path / "run", "--rerun", 2).code == 0
    (tmp_path / "weights.txt").write_text("0.4")
    assert cli("verify", tmp_path / "run").code == 0
    assert cli("verify", tmp_path / "run", "--rerun", 2).code == 1


@pytest.mark.parametrize(
    "command", ["--help", "gate RUN --policy configs/policy.yaml", "verify RUN", "report RUN"]
)
def test_light_commands_do_not_import_torch(command, finished):
    arguments = [str(finished) if word == "RUN" else word for word in command.split()]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "certify", *arguments],
        capture_output=True,
        text=True,
        cwd=ROOT,
    )
    assert done.returncode in (0, 1) and done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {
        "torch",
        "ultralytics",
        "openvino",
        "cv2",
        "sklearn",
    }


def test_an_edited_deployment_config_is_caught(cli, finished):
    path = finished / "certified.yaml"
    path.write_text(path.read_text().replace("lines: 20", "lines: 2"))
    assert "not the config that was certified" in cli("verify", finished).out


def test_rerun_notices_views_that_the_defence_does_not_make(cli, finished):
    with open_evidence(finished) as evidence:
        forged = load_config({"defense": {"lines": 1}}).settled(Traits(1))
        evidence.save_record(evidence.record().model_copy(update={"config": forged}))
    certify.rederive(finished)
    assert "does not make its witnesses' views" in cli("verify", finished, "--rerun", 1).out
