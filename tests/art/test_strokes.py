import io

import numpy as np
import pytest
import torch
from PIL import Image

from certify.art.attacks.strokes import Strokes
from certify.art.pixels import to_pixels
from tests.support.browser import browser_page


def random_strokes(count, side, seed, dtype=torch.float32):
    torch.manual_seed(seed)
    walk = (side / 6 * torch.randn(count, 10, 2)).cumsum(1) / 2 + side * torch.rand(count, 1, 2)
    parts = walk, 1 + 5 * torch.rand(count), 255 * torch.rand(count, 3)
    return Strokes(*(part.to(dtype) for part in parts))


def painted_slowly(strokes, canvas):
    ys, xs = np.indices(canvas.shape[1:]) + 0.5
    image, t = canvas.numpy(), np.linspace(0, 1, 400)[:, None]
    for points, width, colour in zip(*(part.numpy() for part in strokes.parts), strict=True):
        curve = np.concatenate(
            [
                (1 - t) ** 3 * a + 3 * (1 - t) ** 2 * t * b + 3 * (1 - t) * t**2 * c + t**3 * d
                for a, b, c, d in (points[0:4], points[3:7], points[6:10])
            ]
        )
        distance = np.hypot(xs[..., None] - curve[:, 0], ys[..., None] - curve[:, 1]).min(axis=2)
        paint = np.clip(width / 2 + 0.5 - distance, 0, 1)
        image = image * (1 - paint) + colour[:, None, None] * paint
    return image


@pytest.mark.parametrize("seed", range(3))
def test_the_rasteriser_equals_painting_one_stroke_after_another(seed):
    strokes, canvas = random_strokes(8, 40, seed), 255 * torch.rand(3, 32, 40)
    error = np.abs(strokes.over(canvas).numpy() - painted_slowly(strokes, canvas))
    assert error.mean() < 0.6 and error.max() < 0.15 * 255


def test_a_stroke_off_the_canvas_or_of_no_length():
    canvas, width, black = torch.full((3, 8, 8), 255.0), torch.tensor([3.0]), torch.zeros(1, 3)
    assert Strokes(torch.full((1, 10, 2), -9.0), width, black).over(canvas).equal(canvas)
    dot = Strokes(torch.full((1, 10, 2), 4.5, requires_grad=True), width, black)
    image = dot.over(canvas)
    image.sum().backward()
    assert to_pixels(image)[4, 4].tolist() == [0, 0, 0] and dot.points.grad.isfinite().all()


@pytest.mark.parametrize("seed", range(3))
def test_gradients_pass_a_finite_difference_check(seed):
    parts = [part.requires_grad_() for part in random_strokes(3, 24, seed, torch.float64).parts]
    canvas, weights = 255 * torch.rand(2, 3, 24, 24, dtype=torch.float64)

    def brightness(*parts):
        return (Strokes(*parts).over(canvas) * weights).mean()

    assert all(grad.any() for grad in torch.autograd.grad(brightness(*parts), parts))
    assert torch.autograd.gradcheck(brightness, parts, eps=1e-6, atol=1e-3)


def test_the_svg_looks_like_the_png_in_a_browser(tmp_path):
    strokes, canvas = random_strokes(25, 200, 0), (255 * torch.rand(3, 200, 200)).round()
    (tmp_path / "a.svg").write_text(strokes.to_svg(canvas))
    with browser_page(200, 200) as page:
        page.goto((tmp_path / "a.svg").as_uri())
        shown = np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), float)
    error = np.abs(shown - to_pixels(strokes.over(canvas))).mean()
    assert error < 1.5 and error < np.abs(shown - to_pixels(canvas)).mean() / 10
