"""The folder of test data and models that lies beside the checkout."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def shared(relative):
    if not SHARED.is_dir():
        pytest.skip("needs the ../shared folder of test data")
    return SHARED / relative
