"""The manual's examples, run as they are written."""

import os
import re
import shlex

import pytest
import yaml
from PIL import Image

from certify.config import load_config
from certify.review.policy import Policy
from tests.support.gallery import make_gallery
from tests.support.labelled import write
from tests.support.manual import blocks, make_project
from tests.support.shared import ROOT


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_project(tmp_path)


def test_the_ci_snippets_and_python_examples_run(cli, project):
    *policies, github, gitlab = map(yaml.safe_load, blocks("gate.md", "yaml"))
    assert [bool(Policy.model_validate(policy).requirements) for policy in policies] == [
        False,
        True,
    ]
    steps = [step.get("run", "") for step in github["jobs"]["certify"]["steps"]]
    commands = [step for step in steps if step.startswith("certify ")]
    assert commands == [step for step in gitlab["certify"]["script"] if step.startswith("certify ")]
    assert [cli(*shlex.split(command)[1:]).code for command in commands] == [0, 0]
    assert os.path.isfile(gitlab["certify"]["artifacts"]["reports"]["junit"])
    for example in blocks("gate.md", "python") + blocks("deploying.md", "python"):
        exec(example, {})


def test_the_python_page_runs(project):
    for example in blocks("python.md", "python"):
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


def commands(page):
    text = (ROOT / page).read_text()
    return [
        shlex.split(line, comments=True)[1:] for line in re.findall(r"^ *certify .*", text, re.M)
    ]


def test_the_readmes_commands_run(cli, project):
    assert [cli(*command).code for command in commands("README.md")] == [0, 0, 0, 0]


@pytest.mark.parametrize("page", ["art.md", "art-patches.md"])
def test_the_art_examples_run(cli, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in make_gallery(tmp_path / "art", [("train", 3), ("val", 1)]).glob("*/dots"):
        folder.rename(folder.with_name("painting"))
    monkeypatch.setattr("certify.art.demo_images.IMAGES_PER_CLASS", {"train": 3, "val": 1})
    briefly = {
        "demo": "--epochs 1 --generations 1 --population 2",
        "cnn": "--epochs 1",
        "resnet20": "--epochs 1",
        "brain": "--generations 1 --population 2",
        "patch": "--steps 1",
        "study": "--epochs 1 --generations 1 --population 2 --queries 1",
        "vandalize": "--steps 2",
        "mimic": "--steps 2",
    }
    for command in (listed := commands(f"docs/{page}")):
        budget = next((briefly[word] for word in command if word in briefly), "")
        outcome = cli(*command, *budget.split())
        assert outcome.code == 0 or outcome.out.count("Failed: ") == 1, outcome.err
        assert "--out" not in command or os.path.exists(command[command.index("--out") + 1])
    assert len(listed) >= 5
