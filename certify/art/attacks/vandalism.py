"""Adversarial vandalism (Puhachov, 2021): strokes that make a classifier see a chosen class."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import mse_loss

from certify.art.attacks.strokes import SEGMENTS, Strokes
from certify.art.classifier import log_odds
from certify.art.cnn import Cnn
from certify.art.margins import safe_from_trimming
from certify.art.pixels import to_pixels
from certify.data.drawing import save_image
from certify.files import write_whole
from certify.overwriting import STAMP
from certify.progress import Stages, no_stages

Mode = Literal["overlay", "painterly", "blank"]
FIRST_STROKES: dict[Mode, int] = {"overlay": 10, "painterly": 400, "blank": 50}

_CONVINCED = 0.5  # the target's probability; a small lead could be lost in the SVG version
_STEPS_BEFORE_MORE_STROKES = 100
_MORE_STROKES = 10
_PAINTING_STEPS = 80
_PAINTING_ATTACK_RATE = 0.25  # scales the learning rates while a painting is attacked
_LIKENESS = 500  # the weight of a painting's distance from the original, during the attack
_FRAMES = 40


@dataclass(frozen=True)
class Brush:
    """The style of the strokes. Sizes are in pixels on a 299 px canvas, and scale with it."""

    widest: float
    wander: float  # the largest initial distance between a stroke's control points
    pace: float  # the learning rate of the control points


_PEN, _PAINT = Brush(4, 25, 1.0), Brush(16, 6, 0.8)


@dataclass(frozen=True)
class Drawing:
    """The result of the attack, with the strokes after each step."""

    canvas: Tensor
    history: list[Strokes]
    attack_steps: int

    @property
    def strokes(self) -> Strokes:
        """The final strokes."""
        return self.history[-1]

    def save(self, out: Path) -> None:
        """Save the drawing as the PNG file `out`, and next to it as SVG and animated GIF."""
        save_image(to_pixels(self.strokes.over(self.canvas)), out)
        write_whole(out.with_suffix(".svg"), self.strokes.to_svg(self.canvas))
        shown = self.history[::-1][:: len(self.history) // _FRAMES + 1][::-1]
        frames = (self.canvas, *(each.over(self.canvas) for each in shown))
        first, *rest = (Image.fromarray(to_pixels(frame)) for frame in frames)
        animation, waits = io.BytesIO(), [100] * len(rest) + [2000]
        first.save(
            animation,
            "GIF",
            save_all=True,
            append_images=rest,
            duration=waits,
            loop=0,
            comment=STAMP,
        )
        write_whole(out.with_suffix(".gif"), animation.getvalue())


def vandalize(
    model: Cnn,
    target: int,
    mode: Mode,
    original: Tensor | None,
    *,
    strokes: int | None = None,
    steps: int = 1000,
    seed: int = 0,
    stages: Stages = no_stages,
) -> Drawing:
    """Optimise strokes until the model predicts `target`, or for at most `steps` steps.

    If `strokes` is None, more strokes are added for as long as the attack has not succeeded.
    """
    side, count = model.description.side, strokes or FIRST_STROKES[mode]
    white = torch.full((3, side, side), 255.0)
    original = white if original is None else original.float()
    canvas = original if mode == "overlay" else white
    if model.description.trim_margins:
        canvas = safe_from_trimming(canvas)
    painter = _Painter(canvas, _PAINT if mode == "painterly" else _PEN, seed)
    painter.add(count, original if mode == "painterly" else None)

    def distance(image: Tensor) -> Tensor:
        return mse_loss(image / 255, original / 255)

    if mode == "painterly":
        for step in range(_PAINTING_STEPS):
            stages("painting steps")(step, _PAINTING_STEPS)
            painter.improve(distance(painter.image()))
        painter.restart(_PAINTING_ATTACK_RATE)
    done = 0
    while done < steps:
        stages("attack steps")(done, steps)
        image = painter.image()
        odds = log_odds(model(image[None]).cpu(), torch.tensor([target]))[0]
        if odds.sigmoid() > _CONVINCED and _convinces(model, image, target):
            break
        painter.improve(-odds + (_LIKENESS * distance(image) if mode == "painterly" else 0))
        done += 1
        if strokes is None and done % _STEPS_BEFORE_MORE_STROKES == 0 and done < steps:
            painter.add(_MORE_STROKES)
    return Drawing(canvas, painter.history, done)


def _convinces(model: Cnn, image: Tensor, target: int) -> bool:
    return bool(model.scores(image.detach().round()[None]).softmax(1)[0, target] > _CONVINCED)


class _Painter:
    def __init__(self, canvas: Tensor, brush: Brush, seed: int) -> None:
        self._canvas, self._brush, self._pace = canvas, brush, 1.0
        self._side = canvas.shape[-1]
        self._unit = self._side / 299
        self._widest = max(brush.widest * self._unit, 2)
        self._generator = torch.Generator().manual_seed(seed)
        self._strokes = Strokes(
            torch.empty(0, 3 * SEGMENTS + 1, 2), torch.empty(0), torch.empty(0, 3)
        )
        self.history: list[Strokes] = []

    def add(self, count: int, colours_from: Tensor | None = None) -> None:
        def random(*shape: int) -> Tensor:
            return torch.rand(count, *shape, generator=self._generator)

        walk = ((2 * random(3 * SEGMENTS + 1, 2) - 1) * self._brush.wander * self._unit).cumsum(1)
        centres = (
            random(1, 2) if colours_from is not None else 0.15 + 0.7 * random(1, 2)
        ) * self._side
        x, y = centres[:, 0].long().clamp(max=self._side - 1).T
        colours = 255 * random(3) if colours_from is None else colours_from[:, y, x].T.contiguous()
        new = Strokes(
            centres + walk - walk.mean(1, keepdim=True), torch.full((count,), self._widest), colours
        )
        self._strokes = self._strokes.plus(new)
        self.restart(self._pace)

    def restart(self, pace: float) -> None:
        """Reset the optimiser, since Adam's statistics from one loss do not suit another."""
        self._pace, rates = pace, (self._brush.pace * self._unit, 0.1, 8.0)
        self._optimiser = torch.optim.Adam(
            [
                {"params": part.requires_grad_(), "lr": pace * rate}
                for part, rate in zip(self._strokes.parts, rates, strict=True)
            ]
        )
        self._settle()

    def image(self) -> Tensor:
        return self._strokes.over(self._canvas)

    def improve(self, loss: Tensor) -> None:
        self._optimiser.zero_grad()
        torch.autograd.backward(loss)
        self._optimiser.step()
        self._settle()

    @torch.no_grad()
    def _settle(self) -> None:
        self._strokes.points.clamp_(0, self._side)
        self._strokes.widths.clamp_(1, self._widest)
        self._strokes.colours.clamp_(0, 255)
        self.history.append(Strokes(*(part.clone() for part in self._strokes.parts)))
