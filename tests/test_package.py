import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml
from PIL import Image

from certify.config import load_config
from certify.report.policy import Policy
from tests.support.labelled import write
from tests.support.shared import ROOT, shared


def test_the_wheel_holds_everything_and_runs_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    for name in ("certify", "detectors", "configs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    files = {p.relative_to(source).as_posix() for p in source.rglob("*") if p.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
        cwd=source,
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {re.sub("^configs", "certify/configs", name) for name in files} <= set(
            wheel.namelist()
        )
        wheel.extractall(tmp_path / "site")
    script = "from certify.config import find_settings; print(find_settings('objectseeker'))"
    found = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path / "site",
        check=True,
        capture_output=True,
        text=True,
    )
    assert found.stdout.startswith(str(tmp_path / "site"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's folder with the files that the docs name."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(shared("models/yolov8n.pt"), "best.pt")
    (tmp_path / "images").mkdir()
    shutil.copy(shared("data/exports/cvat-yolo/obj_train_data/2007_000027.jpg"), "images/a.jpg")
    shutil.copy("images/a.jpg", "photo.jpg")
    write(tmp_path / "labels/a.txt", "0 0.538 0.452 0.36 0.5")
    write(tmp_path / "data.yaml", "val: images\nnames: [person]")
    write(tmp_path / "policy.yaml", "min_certified: {far: 0.5}")
    return tmp_path


def test_the_ci_snippets_and_python_examples_run(cli, project):
    policy, github, gitlab = map(yaml.safe_load, blocks("gate.md", "yaml"))
    Policy.model_validate(policy)
    steps = [step.get("run", "") for step in github["jobs"]["certify"]["steps"]]
    commands = [step for step in steps if step.startswith("certify ")]
    assert commands == [step for step in gitlab["certify"]["script"] if step.startswith("certify ")]
    assert [cli(*shlex.split(command)[1:]).code for command in commands] == [0, 0]
    assert os.path.isfile(gitlab["certify"]["artifacts"]["reports"]["junit"])
    for example in blocks("deploying.md", "python"):
        exec(example, {})
    assert load_config("tuned.yaml").tuned_on


def test_the_factory_example_runs(cli, tmp_path):
    write(tmp_path / "lamps.py", blocks("models.md", "python")[0])
    Image.new("RGB", (40, 30), "white").save(tmp_path / "a.png")
    outcome = cli(
        "detect", f"{tmp_path}/lamps.py:make", tmp_path / "a.png", "--out", tmp_path / "out"
    )
    assert "Boxes: 1," in outcome.out


@pytest.mark.parametrize("page", ["claims.md", "data.md"])
def test_the_config_examples_load(page):
    assert all(
        load_config(yaml.safe_load(block)) != load_config(None) for block in blocks(page, "yaml")
    )


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []
