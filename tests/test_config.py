import pytest

from certify import InputError
from certify.config import Config, load_config
from tests.support.labelled import write


def test_shipped_configs():
    assert load_config("default") == Config()
    published = load_config("objectseeker").defense
    assert (
        published.views,
        published.lines,
        published.inner_threshold,
        published.edge_threshold,
    ) == ("mask", 30, 0.7, 0.7)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_people_save_it(encoding, tmp_path):
    text = "defense: # mine\r\n lines: '8'\r\n match_class: No\r\n base_threshold: 3e-1\r\nthreat:"
    config = load_config(write(tmp_path / "c.yaml", text.encode(encoding)))
    assert config == load_config(
        {"defense": {"lines": 8, "match_class": False, "base_threshold": 0.3}}
    )


def test_a_config_survives_being_written(tmp_path):
    config = load_config(
        {"class_map": {"no": "null", "1": None, "=é": "on"}, "threat": {"patch": "0.5 %"}}
    )
    assert load_config(write(tmp_path / "c.yaml", config.to_yaml())) == config


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("defence:\n  lines: 3", "defence: unknown key"),
        ("defense:\n  line: 3", "defense.line: unknown key"),
        ("defense:\n  lines: 3\n  lines: 4", "line 3: 'lines' is given twice"),
        ("defense:\n  base_threshold: 25", "base_threshold: .* less than or equal to 1"),
        ("defense:\n  base_threshold: 0,25", "base_threshold: .*'0,25'"),
        ("defense:\n  prune_threshold: 0", "prune_threshold"),
        ("defense:\n  edge_threshold: nan", "edge_threshold"),
        ("threat:\n  patch: 32", "neither a share"),
        ("threat:\n  min_coverage: -0.1", "min_coverage"),
        ("defense:\n\tlines: 3", "line 2"),
        ("format: 3", "config format 3 is unknown"),
        ("- a", "expected keys and values"),
    ],
)
def test_faults_are_named(text, cause, tmp_path):
    with pytest.raises(InputError, match=rf"c\.yaml: .*{cause}"):
        load_config(write(tmp_path / "c.yaml", text))
