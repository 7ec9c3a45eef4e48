"""The examples of docs/integrations.md, run as they are written."""

import json
import subprocess
import sys
from importlib.metadata import requires

import numpy as np
import pytest
from PIL import Image

import certify
from tests.support.maite import MaiteBlocks, MaiteScenes
from tests.support.manual import blocks, make_project

MAITE, SUPERVISION, MLFLOW, _ = blocks("integrations.md", "python")


@pytest.fixture(scope="module")
def certified(tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("project"))
    return project, certify.run(project / "best.pt", project / "data.yaml", out=project / "run")


def test_maite(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(MAITE, names := {"model": MaiteBlocks(), "dataset": MaiteScenes(scenes)})
    assert names["report"].certified.far.certified
    assert [batch[0].labels.tolist() for batch in names["batches"]] == [[1, 2, 3]] * 4


def test_supervision(certified, monkeypatch):
    monkeypatch.chdir(certified[0])
    exec(SUPERVISION, names := {})
    photo, annotated = (np.array(Image.open(name), int) for name in ("photo.jpg", "annotated.jpg"))
    expected = names["detector"](photo.astype(np.uint8))
    assert np.allclose(names["detections"].xyxy, expected.boxes, atol=1)
    assert "person" in names["names"] and np.abs(annotated - photo).max() > 100
    # Two builds of OpenCV in one environment overwrite each other's files.
    assert all("extra" in line for line in requires("supervision") if "opencv" in line)


def test_mlflow(certified):
    project, report = certified
    read_back = """
import json
from mlflow.telemetry.utils import MLFLOW_DISABLE_TELEMETRY
run = mlflow.last_active_run()
files = [file.path for file in mlflow.MlflowClient().list_artifacts(run.info.run_id)]
print(json.dumps([run.data.to_dictionary(), files, MLFLOW_DISABLE_TELEMETRY.get()]))
"""
    # In its own process, because MLflow keeps global state.
    out = subprocess.check_output([sys.executable, "-c", MLFLOW + read_back], cwd=project)
    logged, files, is_silent = json.loads(out.splitlines()[-1])
    assert logged["metrics"]["certified.far"] == report.certified.far.recall
    assert logged["tags"]["sha256.weights"] == report.provenance.hashes.weights
    assert (logged["params"]["patch"], is_silent) == ("1%", True)
    assert files == ["certified.yaml", "report.html", "report.json"]
