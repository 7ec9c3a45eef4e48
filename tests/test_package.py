import re
import shutil
import subprocess
import sys
import zipfile

from tests.support.shared import ROOT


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
