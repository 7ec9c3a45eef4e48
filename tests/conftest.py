import shutil
import sys
from typing import NamedTuple

import pytest
from hypothesis import settings

import certify
from certify.cli.main import main
from tests.support.scenes import FACTORY, make_scenes
from tests.support.shared import shared

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """The tests neither read nor change the user's cache of converted networks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATCHCERT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the `certify` command in this process."""

    def call(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["certify", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        outcome = Outcome(stop.value.code, *capsys.readouterr())
        assert "Traceback" not in outcome.err, outcome.err
        return outcome

    return call


@pytest.fixture
def scenes(tmp_path):
    return make_scenes(tmp_path / "data")


@pytest.fixture(scope="session")
def _first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    certify.run(FACTORY, make_scenes(folder / "data", count=6), out=folder / "run")
    return folder / "run"


@pytest.fixture
def finished(_first_run, tmp_path):
    """A finished run's folder, which the test may change."""
    return shutil.copytree(_first_run, tmp_path / "finished")


@pytest.fixture(scope="session")
def yolov8n():
    from detectors import load

    return load(shared("models/yolov8n.pt"), device="cpu")
