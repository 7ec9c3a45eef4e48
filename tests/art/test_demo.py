import re

import pytest

from certify.overwriting import FileType
from tests.support.labelled import write


@pytest.fixture(autouse=True)
def _small(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("certify.art.demo_images.IMAGES_PER_CLASS", {"train": 4, "val": 1})
    monkeypatch.setattr("certify.art.demo.MASKS", 2)


def test_the_demos_page_has_the_pictures_and_the_figures(cli, tmp_path):
    outcome = cli("art", "demo", "--out", ".", "--epochs", 1, "--generations", 1, "--population", 2)
    assert outcome.code == 0, outcome.err
    page = (tmp_path / "demo.html").read_text()
    assert FileType.HTML.matches(tmp_path / "demo.html") and str(tmp_path) not in page
    assert page.count("data:image/png") == 7 * 3 + 5
    figures = re.findall(r"<b>([\d.]+%)</b>", page)
    assert figures[:7] + figures[-1:] == re.findall(r"\d+\.\d%", outcome.out)
    assert f"accuracy: {figures[0]}" in cli("art", "evaluate", "cnn.safetensors", "art").out


@pytest.mark.parametrize("name", ["demo.html", "brain.safetensors", "art/val/painting/0.png"])
def test_a_users_file_stops_the_demo_before_it_writes(cli, tmp_path, name):
    mine = write(tmp_path / name, "mine")
    outcome = cli("art", "demo", "--out", ".")
    assert outcome.code == 2 and "would overwrite" in outcome.err
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [mine]
