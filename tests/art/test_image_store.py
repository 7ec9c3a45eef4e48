import torch

from certify.art.folders import Collection
from certify.art.image_store import stored_images
from certify.art.pixels import Framing
from certify.art.sample import draw_sample
from certify.art.task import Task
from certify.progress import unwatched


def test_stored_images_equal_those_read_one_by_one(gallery, tmp_path, monkeypatch):
    monkeypatch.setattr("certify.art.pixels.batch_size", lambda side: 5)
    collection, framing = Collection.read(gallery / "val"), Framing(17, trim_margins=True)
    sample, rows = draw_sample(collection, Task.of(collection, None), None), [11, 0, 5, 4, 5]
    with stored_images(sample, framing, tmp_path / "new", unwatched) as images:
        expected = torch.stack([framing.read(sample.paths[row]) for row in rows])
        assert torch.equal(images.read(rows), expected)
    assert not list((tmp_path / "new").iterdir())
