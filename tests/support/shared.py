"""The folder of test data and models that lies beside the checkout."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def needs(available, what):
    """Skip the test if something is not available. In CI, which must run every test, fail."""
    if not available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def shared(relative):
    needs(SHARED.is_dir(), "the ../shared folder of test data")
    return SHARED / relative
