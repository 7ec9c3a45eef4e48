import pytest

from tests.support.shared import needs


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_resource_skips_a_test_except_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    needs(True, "something")
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception)) as raised:
        needs(False, "something")
    assert raised.type is outcome.Exception
