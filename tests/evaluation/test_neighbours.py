import pytest

import certify
from tests.support.scenes import FACTORY, edit_json


@pytest.mark.parametrize("pairs_at_once", [8, 1 << 16])
def test_a_hidden_object_is_certified_only_by_its_neighbours_box(
    pairs_at_once, scenes, tmp_path, monkeypatch
):
    def hide_one_behind_each_green_block(labels):
        for row in labels["annotations"][1::3]:
            x, y, side, _ = row["bbox"]
            labels["annotations"].append(row | {"bbox": [x - 30, y - 4, side + 30, side + 40]})

    monkeypatch.setattr("detectors.boxes.PAIRS_AT_ONCE", pairs_at_once)
    alone = certify.run(FACTORY, scenes, out=tmp_path / "run")
    assert alone.without_neighbours == alone.certified
    edit_json(scenes, hide_one_behind_each_green_block)
    crowded = certify.run(FACTORY, scenes, out=tmp_path / "run")
    assert crowded.certified.far.certified > alone.certified.far.certified
    assert crowded.without_neighbours.far.certified == alone.certified.far.certified
    assert "own box" in (tmp_path / "run/report.md").read_text()
