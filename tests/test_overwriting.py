"""No command replaces an input, or a file that patchcert did not write."""

import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import certify
from certify.data.drawing import save_image
from certify.defense.guard.guard import save_guard
from certify.defense.guard.recipe import GuardInfo
from certify.overwriting import FileType, check_output
from tests.support.labelled import write
from tests.support.scenes import FACTORY

RUN = "run {model} {data} --out out"
TUNE = "tune {model} {data} --max-precision-loss 3 --limit 1 --evidence out --out out/t.yaml"
DETECT = "detect {model} {images} --out out"
DRAW = "data {data} --draw out"
RUN_FILES = "report.json report.html report.md report.csv certified.yaml by-patch.svg"


@pytest.fixture
def command(cli, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"model": FACTORY, "data": scenes, "images": scenes.parent}
    return lambda line: cli(*(word.format(**names) for word in line.split()))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "name"),
    [
        *((RUN, name) for name in RUN_FILES.split()),
        *((TUNE, name) for name in ("t.yaml", "t.svg", "evidence.sqlite")),
        *((DETECT, name) for name in ("scene03.png", "results.json", "images.json")),
        (DRAW, "scene03.png"),
        ("guard train {data} --model {model} --out out/best.pt", "best.pt"),
        ("demo --model {model} --out out", "photos/bus.jpg"),
        ("demo --model {model} --out out", "photos/model-labelled.json"),
        ("art mimic model --target red --out out/a.png", "a.png"),
        ("art vandalize --out out/a.png", "a.svg"),
        ("art vandalize --out out/a.png", "a.gif"),
        ("art evaluate model {images} --attack patch --map out/map.svg", "map.svg"),
        *(("art study {images} --out out", f"study.{kind}") for kind in ("md", "svg", "json")),
    ],
)
def test_a_users_file_stops_the_command_before_it_writes(command, tmp_path, line, name):
    mine = write(tmp_path / "out" / name, "format: 1")
    outcome = command(line)
    assert (outcome.code, f"{name}: the command would overwrite" in outcome.err) == (2, True)
    assert contents(tmp_path / "out") == {mine: b"format: 1"}


@pytest.mark.parametrize("line", [RUN, TUNE, DETECT, DRAW])
def test_a_command_can_be_repeated_on_a_copy_without_hidden_files(command, tmp_path, line):
    assert command(line).code == 0
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    shutil.copytree(moved, tmp_path / "out", ignore=shutil.ignore_patterns(".*"))
    assert command(line).code == 0


@pytest.mark.parametrize(
    "line", [RUN, "report out", "attack out --patch-image {images}/scene00.png"]
)
def test_a_users_file_is_safe_in_a_runs_folder_too(command, finished, tmp_path, line):
    write(finished.rename(tmp_path / "out") / "report.md", "My notes")
    before = contents(tmp_path / "out")
    assert command(line).code == 2
    assert contents(tmp_path / "out") == before


def test_a_users_database_is_not_taken_for_evidence(command, tmp_path):
    (tmp_path / "out").mkdir()
    database = sqlite3.connect(tmp_path / "out/evidence.sqlite")
    database.execute("CREATE TABLE mine (a)")
    database.close()
    assert "would overwrite" in command(RUN).err


def test_an_interrupted_run_keeps_the_config_that_it_was_given(finished, scenes):
    def interrupt(done, total):
        raise KeyboardInterrupt

    config = finished / "certified.yaml"
    before = config.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        certify.run(FACTORY, scenes, config=config, out=finished, progress=interrupt)
    assert config.read_bytes() == before and not (finished / "report.json").exists()
    assert certify.run(FACTORY, scenes, config=config, out=finished).objects


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_only_our_own_image_is_replaced_and_not_if_it_is_the_input(tmp_path, name):
    path, pixels = tmp_path / name, np.zeros((8, 8, 3), np.uint8)
    save_image(pixels, path)
    check_output(path, FileType.IMAGE, None, tmp_path / "missing")
    (link := tmp_path / "link").symlink_to(path)
    with pytest.raises(certify.InputError, match="its own input"):
        check_output(path, FileType.IMAGE, link)
    with pytest.raises(certify.InputError, match="not an earlier output"):
        check_output(path, FileType.GUARD)
    Image.fromarray(pixels).save(path)
    with pytest.raises(certify.InputError, match="not an earlier output"):
        check_output(path, FileType.IMAGE)


@pytest.mark.parametrize(
    ("name", "file_type"),
    [("tuned.yaml", FileType.TUNED_CONFIG), ("brain.safetensors", FileType.CLASSIFIER)],
)
def test_a_file_from_version_0_1_is_recognised_as_just_its_own_type(name, file_type):
    path = Path(__file__).parent / "evidence/format1" / name
    assert [each for each in FileType if each.matches(path)] == [file_type]


def test_a_guard_can_be_trained_again_under_its_name(tmp_path):
    info = Path(__file__).parent / "evidence/format1/guard-header.json"
    save_guard(
        tmp_path / "g", torch.nn.Linear(1, 1), GuardInfo.model_validate_json(info.read_text())
    )
    assert FileType.GUARD.matches(tmp_path / "g")


def test_paths_that_cannot_be_written_are_refused(tmp_path):
    with pytest.raises(certify.InputError, match="a folder or a special file"):
        check_output(tmp_path, FileType.GUARD)
    with pytest.raises(certify.InputError, match="not a writable folder"):
        check_output(write(tmp_path / "file", "mine") / "a" / "b", FileType.GUARD)
