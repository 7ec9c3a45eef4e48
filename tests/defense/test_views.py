import numpy as np
import pytest

from certify.defense.settings import Defense
from certify.defense.views import plan_views
from detectors import Crop
from detectors.yolo.letterbox import GREY, Letterbox
from tests.support.traits import Traits

LETTERBOX = Letterbox(640, 640, 32)


def settled(fine_cuts="never", **settings):
    return Defense(fine_cuts=fine_cuts, **settings).settled(Traits(1))


def test_without_a_grid_each_axis_has_its_lines():
    views = plan_views(210, 105, settled(), None)
    assert sorted(set(views.rects[:, 0])) == list(range(0, 210, 10))
    assert sorted(set(views.rects[:, 3])) == list(range(5, 110, 5))
    assert (len(views), len(plan_views(210, 105, settled(views="pairs", lines=10), None))) == (
        80,
        530,
    )


@pytest.mark.parametrize("size", [(640, 480), (500, 375), (427, 640), (3840, 2160), (160, 120)])
def test_default_cuts_need_no_padding(size):
    image = np.zeros((size[1], size[0], 3), np.uint8)
    views = plan_views(*size, settled(), LETTERBOX.grid(*size))
    inputs = [LETTERBOX.fit(crop)[0] for crop in views.crops(image, masked=False)]
    whole = LETTERBOX.fit(Crop.whole(image))[0]
    assert len(inputs) > 50
    for one, other in zip(inputs[::2], inputs[1::2], strict=True):
        assert one.size + other.size == whole.size
        assert (one == GREY).sum() + (other == GREY).sum() == (whole == GREY).sum()


def test_more_lines_give_more_cuts_on_a_grid():
    counts = [
        len(plan_views(640, 480, settled(lines=n), LETTERBOX.grid(640, 480)))
        for n in (5, 10, 20, 30, 60)
    ]
    assert counts == sorted(set(counts))


@pytest.mark.parametrize("stride", [32, None])
@pytest.mark.parametrize("size", [(333, 500), (1242, 375), (3000, 11), (7, 5)])
def test_a_crop_keeps_the_whole_images_scale_and_maps_back(size, stride):
    letterbox = Letterbox(640, 640, stride)
    image = np.zeros((size[1], size[0], 3), np.uint8)
    gain = 640 / max(size)
    for crop in plan_views(*size, settled(lines=7), letterbox.grid(*size)).crops(image, False):
        pixels, place = letterbox.fit(crop)
        assert pixels.shape[0] % 32 == pixels.shape[1] % 32 == 0
        for span, start, length in (
            (place.x, crop.left, crop.width),
            (place.y, crop.top, crop.height),
        ):
            assert span.length == pytest.approx(length * gain, abs=1 + gain / 2)
            assert span.origin + span.before * span.scale == pytest.approx(start)
            assert span.length * span.scale == pytest.approx(length)


@pytest.mark.parametrize("size", [(640, 480), (500, 375), (427, 640), (3840, 2160), (1242, 375)])
def test_a_depth_keeps_both_sides_of_every_cut_for_fewer_pixels(size):
    whole, strips = (
        plan_views(*size, settled(depth=depth), LETTERBOX.grid(*size)).rects for depth in (1, 0.4)
    )
    assert [set(side) for side in strips.T] == [set(side) for side in whole.T]
    for side in range(4):
        inner = strips[(strips[:, side % 2] > 0) & (strips[:, side % 2 + 2] < size[side % 2])]
        assert inner[:, side % 2 + 2] - inner[:, side % 2] == pytest.approx(0.4 * max(size), abs=1)
    areas = [(rects[:, 2:] - rects[:, :2]).prod(axis=1).sum() for rects in (strips, whole)]
    assert areas[0] < 0.65 * areas[1]


@pytest.mark.parametrize(
    ("size", "is_wide"), [((640, 360), True), ((360, 640), True), ((640, 480), False)]
)
def test_wide_frames_get_twice_the_cuts_for_about_the_same_pixels(size, is_wide):
    plain, default, always = (
        plan_views(*size, settled(fine, depth=0.4), LETTERBOX.grid(*size)).rects
        for fine in ("never", "wide", "always")
    )
    assert np.array_equal(default, always if is_wide else plain)
    for side in range(4):
        assert set(always[:, side]) > set(plain[:, side])
        assert len(set(always[:, side])) >= 2 * len(set(plain[:, side])) - 1
    if is_wide:
        pixels = [(rects[:, 2:] - rects[:, :2]).prod(axis=1).sum() for rects in (default, plain)]
        assert pixels[0] < 1.25 * pixels[1]


def test_fine_cuts_are_the_default_only_for_shallow_crops():
    assert Defense().settled(Traits(0.4)).fine_cuts == "wide"
    assert Defense().settled(Traits(1)).fine_cuts == "never"
    assert Defense(fine_cuts="always").settled(Traits(1)).fine_cuts == "always"
    assert Defense(views="mask", fine_cuts="always").settled(Traits(0.4)).fine_cuts == "never"
