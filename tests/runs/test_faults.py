"""Whatever goes wrong, the gate sees the right report or refuses."""

import errno
import multiprocessing
import os
import random
import time
from pathlib import Path

import pytest

import certify
from certify.evaluation.model import read_report
from tests.support import faulty
from tests.support.labelled import write
from tests.support.scenes import FACTORY, edit_json
from tests.support.shared import shared

CONFIG = {"defense": {"lines": 6}}


@pytest.fixture(scope="module")
def processes():
    """Forked from a server that has made its imports, so that a run starts at once."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["certify.api", "tests.support.faulty"])
    return context


@pytest.fixture
def judge(cli, scenes, tmp_path):
    """The gate's exit code for a folder, which may be 0 only for the right report."""
    right = certify.run(FACTORY, scenes, config=CONFIG, out=tmp_path / "right")
    policy = write(tmp_path / "policy.yaml", "min_certified: {far: 0.1}")

    def code(folder):
        outcome = cli("gate", folder, "--policy", policy)
        if outcome.code == 0:
            report = read_report(folder)
            assert (report.objects, report.certified) == (right.objects, right.certified)
        else:
            assert outcome.code == 2 and outcome.err.startswith("error: ")
        return outcome.code

    return code


def start(processes, scenes, out, **faults):
    begun = processes.Event()
    process = processes.Process(target=faulty.run, args=(scenes, CONFIG, out, begun), kwargs=faults)
    process.start()
    assert begun.wait(60)
    return process


def test_a_run_killed_at_twenty_random_moments(processes, judge, scenes, tmp_path):
    process, began = start(processes, scenes, tmp_path / "timed"), time.monotonic()
    process.join()
    duration, rng, codes = time.monotonic() - began, random.Random(0), []
    for trial in range(20):
        out = tmp_path / str(trial // 2)  # every other one resumes a killed run
        process = start(processes, scenes, out)
        time.sleep(duration * rng.random() ** 2)
        process.kill()
        process.join()
        codes.append(judge(out))
        if trial % 2:
            certify.run(FACTORY, scenes, config=CONFIG, out=out)
            assert judge(out) == 0
    assert 2 in codes


@pytest.mark.parametrize("room", [0, 10_000, 35_000, 60_000])
def test_files_that_cannot_grow(processes, judge, scenes, tmp_path, room):
    process = start(processes, scenes, tmp_path / "out", room=room)
    process.join()
    assert process.exitcode == 2 == judge(tmp_path / "out")
    certify.run(FACTORY, scenes, config=CONFIG, out=tmp_path / "out")
    assert judge(tmp_path / "out") == 0


@pytest.mark.parametrize("files", range(8))
def test_a_disk_that_fills_while_the_reports_are_written(
    judge, scenes, tmp_path, monkeypatch, files
):
    written, write_bytes = [], Path.write_bytes

    def filling(path, content):
        written.append(path)
        if len(written) > files:
            write_bytes(path, content[: len(content) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_bytes(path, content)

    with monkeypatch.context() as patch, pytest.raises(certify.InputError, match="No space left"):
        patch.setattr(Path, "write_bytes", filling)
        certify.run(FACTORY, scenes, config=CONFIG, out=tmp_path / "right", patch="20%")
    assert judge(tmp_path / "right") == 2 and not list(tmp_path.glob("right/*.partial"))


def test_evidence_damaged_anywhere(judge, scenes, tmp_path):
    folder, rng, refused = tmp_path / "right", random.Random(0), 0
    whole = (path := folder / "evidence.sqlite").read_bytes()
    places = [16, 100, *(rng.randrange(len(whole)) for _ in range(10))]
    for content in (
        b"",
        whole[: len(whole) // 2],
        *(whole[:at] + rng.randbytes(200) + whole[at + 200 :] for at in places),
    ):
        path.write_bytes(content)
        judge(folder)
        try:
            certify.run(FACTORY, scenes, config=CONFIG, out=folder)
        except certify.InputError as error:
            assert "evidence.sqlite" in str(error) and judge(folder) == 2
            refused += 1
        else:
            assert judge(folder) == 0
    assert refused > 3


def test_two_runs_started_together(processes, judge, scenes, tmp_path):
    both = [start(processes, scenes, tmp_path / "out") for _ in range(2)]
    for process in both:
        process.join()
    assert sorted(process.exitcode for process in both) in ([0, 0], [0, 2])
    assert judge(tmp_path / "out") == 0


def test_weights_replaced_under_the_same_name(cli, tmp_path):
    weights, data = tmp_path / "best.pt", shared("data/coco/annotations/instances_tune.json")
    reports = []
    for name in ("yolov8n.pt", "yolo26n.pt"):
        weights.write_bytes(shared(f"models/{name}").read_bytes())
        if reports:
            assert "not the weights" in cli("verify", tmp_path / "run", "--rerun", 1).out
        reports.append(certify.run(weights, data, limit=1, out=tmp_path / "run"))
    assert reports[1].objects != reports[0].objects


def test_an_edited_label_is_certified_afresh(scenes, tmp_path):
    before = certify.run(FACTORY, scenes, out=tmp_path / "run")
    edit_json(scenes, lambda document: document["annotations"][0].update(category_id=3))
    after = certify.run(FACTORY, scenes, out=tmp_path / "run")
    assert after.objects == certify.run(FACTORY, scenes, out=tmp_path / "fresh").objects
    assert after.certified.far.certified == before.certified.far.certified - 1
    assert after.provenance.hashes.labels != before.provenance.hashes.labels
