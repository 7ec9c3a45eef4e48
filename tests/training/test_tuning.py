import zlib

import numpy as np
import pytest

import certify
from certify.config import load_config
from tests.support.scenes import Blocks, make_scenes

START = {"defense": {"lines": 6}}


class Jumpy(Blocks):
    """Scores vary from view to view, and views add false green boxes that score up to 0.85."""

    def _detect(self, image):
        boxes, scores, labels = super()._detect(image)
        rng = np.random.default_rng(zlib.crc32(image.tobytes()))
        scores = [score * rng.uniform(0.55, 1) for score in scores]
        if image.shape[:2] != (120, 160) and rng.random() < 0.1:
            x, y = rng.integers(0, 12, 2)
            return [*boxes, [x, y, x + 3, y + 3]], [*scores, rng.uniform(0.3, 0.85)], [*labels, 1]
        return boxes, scores, labels


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_scenes(tmp_path_factory.mktemp("tuning"), count=12)


def tuned(data, folder, loss=10, config=START, **options):
    return certify.tune(
        Jumpy(),
        data,
        max_precision_loss=loss,
        out=folder / "tuned.yaml",
        evidence=folder / "run",
        config=config,
        **options,
    )


@pytest.mark.parametrize(
    "config",
    [
        START,
        {
            "defense": {
                "lines": 6,
                "class_groups": {"cool": ["green", "blue"]},
                "base_threshold": 0.4,
            }
        },
        {"defense": {"lines": 6, "match_class": False}, "threat": {"min_coverage": 0.2}},
        {"defense": {"lines": 6, "tight_iou": 0.85}, "threat": {"min_iou": 0.5}},
    ],
)
def test_a_run_with_the_config_gives_what_the_search_found(config, cli, data, tmp_path):
    found = tuned(data, tmp_path, config=config)
    report = certify.run(Jumpy(), data, config=tmp_path / "tuned.yaml", out=tmp_path / "run")
    assert 100 * (report.plain.precision - report.defended.precision) == pytest.approx(
        found.best.loss
    )
    assert [rate.recall for _, rate in report.certified] == found.best.recall.tolist()
    assert found.best.loss <= 10 and (found.best.recall >= found.single.recall).all()
    assert report.config.defense.base_threshold == load_config(config).defense.base_threshold
    assert all(
        round(t * 200, 9).is_integer()
        for t in (found.best.defense.inner_threshold, found.best.defense.edge_threshold)
    )
    assert report.data.overlaps == [
        "12 of these images were also used to tune the config, so these results are probably "
        "too optimistic."
    ]
    assert cli("verify", tmp_path / "run").code == 0


def test_a_rival_penalty_is_chosen_where_false_boxes_have_rivals(cli, data, tmp_path):
    class Torn(Jumpy):
        def _detect(self, image):
            boxes, scores, labels = super()._detect(image)
            if boxes and boxes[-1][2] - boxes[-1][0] == 3 and labels[-1] == 1:
                return [*boxes, boxes[-1]], [*scores, scores[-1] / 2], [*labels, 2]
            return boxes, scores, labels

    found = certify.tune(
        Torn(),
        data,
        max_precision_loss=10,
        out=tmp_path / "t.yaml",
        evidence=tmp_path,
        config=START,
    )
    report = certify.run(Torn(), data, config=found.config, out=tmp_path)
    assert found.config.defense.rival_penalty == 0.3
    assert report.certified.close.recall == found.best.recall[1] > found.single.recall[1]
    assert cli("verify", tmp_path).code == 0


def test_the_objective_the_budget_and_the_lines_all_count(data, tmp_path):
    balanced = tuned(data, tmp_path).best
    assert tuned(data, tmp_path, objective="far").best.recall[0] >= balanced.recall[0]
    assert tuned(data, tmp_path, loss=0).best.recall.sum() < balanced.recall.sum()
    assert (
        tuned(data, tmp_path, config={"defense": {"lines": 1}}, lines=[6]).config.defense.lines == 6
    )


def test_the_command_and_the_hint_that_names_it(cli, data, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("from tests.training.test_tuning import Jumpy")
    assert (
        "certify tune MODEL DATA --max-precision-loss 3" in cli("run", "mine.py:Jumpy", scenes).out
    )
    assert (
        cli("tune", "mine.py:Jumpy", scenes, "--max-precision-loss", 3, "--out", "t.yaml").code == 0
    )
    assert (tmp_path / "t.svg").read_text().count("<svg") == 1
    (folder,) = (tmp_path / "reports").iterdir()
    assert cli("verify", folder).code == 0
    assert "certify tune" not in cli("report", folder, "--config", "t.yaml").out
    assert (
        cli("tune", "mine.py:Jumpy", scenes, "--max-precision-loss", "nan", "--out", "t.yaml").code
        == 2
    )
