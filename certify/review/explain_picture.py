"""An explanation as a picture: all the objects, then one row for each of a few."""

import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.patheffects import withStroke
from PIL import Image

from certify.data.drawing import save_image
from certify.errors import InputError
from certify.evaluation.model import ObjectResult
from certify.overwriting import FileType, check_output
from certify.report import text
from certify.review import explain_text
from certify.review.explain import ExplainedObject, Explanation
from certify.runs.worker import load_pixels
from detectors.protocol import Pixels

MAX_ROWS = 12

_MAX_NUMBERED = 100
# Sizes are in pixels of the picture.
_WIDTH, _MARGIN, _HEADER, _OVERVIEW, _ROW, _PANEL, _CLOSE_UP = 1400, 20, 110, 560, 340, 440, 320
_FIRST_ROW = _HEADER + _OVERVIEW + 60
_DPI, _CHARACTERS_PER_LINE = 100, 74
_BLANK = "#dfe4ea"
_HALO = [withStroke(linewidth=3.6, foreground="black")]
_STYLES: dict[str, dict[str, Any]] = {
    "object": {"edgecolor": "#ffe14d", "linewidth": 2, "path_effects": _HALO},
    "patch centres without a witness": {"edgecolor": "#e5281c", "facecolor": "#e5281c55"},
    "patch size": {"edgecolor": "black", "facecolor": "#ffffffd0", "linestyle": "--"},
    "witness": {"edgecolor": "#2ee07a", "linewidth": 1.8},
    "near miss": {"edgecolor": "#ff7af0", "linewidth": 1.8, "linestyle": "--"},
}
_OUTCOMES = {
    "certified anywhere": "#2ee07a",
    "certified for some locations": "#56b4e9",
    "not certified": "#ff4d40",
}


def _most_telling(objects: Sequence[ExplainedObject]) -> list[ExplainedObject]:
    """Choose the objects that get a row: failures first, and the largest of them first."""

    def rank(explained: ExplainedObject) -> tuple[bool, float]:
        x1, y1, x2, y2 = explained.item.box
        return bool(explained.item.anywhere), -(x2 - x1) * (y2 - y1)

    return sorted(sorted(objects, key=rank)[:MAX_ROWS], key=lambda explained: explained.number)


def save_explanation(
    explanation: Explanation, out: Path | None, with_images: bool | None
) -> list[str]:
    """Draw the explanation into a file.

    Args:
        explanation: What to draw.
        out: A PNG or JPEG file. Default: `explain-IMAGE.png` in the working folder.
        with_images: Whether to draw on the image. Default: as the run's report does.

    Returns:
        Lines for the user: what the picture leaves out, and where it is.

    Raises:
        InputError: `out` may not be written.
    """
    sample, notes, pixels = explanation.sample, [], None
    path = out or Path(f"explain-{Path(sample.name).stem}.png")
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"{path}: give --out a file name that ends in .png or .jpg")
    if path.resolve().parent == Path(sample.path).resolve().parent:
        raise InputError(f"{path}: this is among the dataset's images; choose another --out")
    check_output(path, FileType.IMAGE, explanation.file)
    if explanation.with_images if with_images is None else with_images:
        try:
            pixels = load_pixels(
                replace(sample, path=str(explanation.file)), explanation.image.sha256
            )
        except InputError as error:
            notes.append(f"The frames are blank. Give the image's path to draw on it. {error}")
    elif with_images is None:
        notes.append("The frames are blank, as in the run's report. --with-images shows the image.")
    rows = _most_telling(explanation.objects)
    if len(rows) < len(explanation.objects):
        notes.append(f"The picture has details of {len(rows)} objects; --object N chooses others.")
    page = _Page(explanation, pixels, len(rows))
    page.add_overview()
    for index, explained in enumerate(rows):
        page.add_row(explained, _FIRST_ROW + index * _ROW)
    save_image(page.rendered(), path)
    return [*notes, f"Picture: {path}"]


class _Page:
    def __init__(self, explanation: Explanation, pixels: Pixels | None, rows: int) -> None:
        self._explanation = explanation
        self._frame = (0, 0, explanation.image.width, explanation.image.height)
        self._photo = None if pixels is None else Image.fromarray(pixels)
        self._height = _FIRST_ROW + rows * _ROW
        self._figure = Figure((_WIDTH / _DPI, self._height / _DPI), _DPI)

    def add_overview(self) -> None:
        title, objects = explain_text.summary(self._explanation), self._explanation.objects
        self._write(
            _MARGIN,
            _MARGIN,
            textwrap.fill(text.printable(title)[:200], 100),
            size=14,
            weight="bold",
        )
        self._legend(
            _HEADER - 40,
            [
                Patch(edgecolor=colour, fill=False, linewidth=2, label=label)
                for label, colour in _OUTCOMES.items()
            ],
        )
        axes = self._panel(self._frame, _MARGIN, _HEADER, _WIDTH - 2 * _MARGIN, _OVERVIEW)
        for explained in objects:
            colour = _outcome_colour(explained.item)
            _rectangle(axes, explained.item.box, edgecolor=colour, linewidth=1.6)
            if len(objects) <= _MAX_NUMBERED:
                _label(axes, *explained.item.box[:2], str(explained.number), colour, va="bottom")
        handles = [
            Patch(**{"facecolor": "none", **style}, label=label) for label, style in _STYLES.items()
        ]
        self._legend(_HEADER + _OVERVIEW + 15, handles)

    def add_row(self, explained: ExplainedObject, top: int) -> None:
        item, height = explained.item, _ROW - _MARGIN
        whole = self._panel(self._frame, _MARGIN, top, _PANEL, height)
        if explained.unsafe_centres:
            _rectangle(
                whole, explained.unsafe_centres, **_STYLES["patch centres without a witness"]
            )
        _rectangle(whole, (0, 0, *explained.patch), **_STYLES["patch size"])
        _rectangle(whole, item.box, **_STYLES["object"])
        self._add_close_up(explained, 2 * _MARGIN + _PANEL, top)
        left = 3 * _MARGIN + _PANEL + _CLOSE_UP
        self._write(
            left, top, text.printable(explain_text.heading(explained))[:60], size=12, weight="bold"
        )
        lines = [explain_text.verdicts(explained), *explain_text.reasons(explained)]
        wrapped = (
            textwrap.fill(
                text.printable(line), _CHARACTERS_PER_LINE, subsequent_indent="    ", max_lines=3
            )
            for line in lines
        )
        self._write(left, top + 26, "\n".join(wrapped), size=10, linespacing=1.25)

    def rendered(self) -> Pixels:
        canvas: Any = FigureCanvasAgg(self._figure)
        with warnings.catch_warnings():
            # The terminal gives the names that the font cannot show.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            canvas.draw()
        return np.array(canvas.buffer_rgba())[..., :3]

    def _add_close_up(self, explained: ExplainedObject, left: int, top: int) -> None:
        item = explained.item
        x1, y1, x2, y2 = item.box
        pad = 0.3 * max(x2 - x1, y2 - y1, 20)
        region = np.clip([x1 - pad, y1 - pad, x2 + pad, y2 + pad], 0, self._frame[2:] * 2)
        axes = self._panel(region.tolist(), left, top, _CLOSE_UP, _ROW - _MARGIN)
        _rectangle(axes, item.box, **_STYLES["object"])
        for witness in item.witnesses:
            _rectangle(axes, witness.box, **_STYLES["witness"])
        style = _STYLES["near miss"]
        # Each score stands at the edge of its own side, so that no two overlap.
        edges = {
            "left": (0, 0.5, "left", "center"),
            "right": (1, 0.5, "right", "center"),
            "top": (0.5, 1, "center", "top"),
            "bottom": (0.5, 0, "center", "bottom"),
        }
        for failing in explained.failing_sides:
            if miss := failing.near_miss:
                _rectangle(axes, miss.box, **style)
                x, y, ha, va = edges[failing.side]
                _label(
                    axes,
                    x,
                    y,
                    f"{miss.score:.2f}",
                    style["edgecolor"],
                    ha=ha,
                    va=va,
                    transform=axes.transAxes,
                )

    def _panel(self, region: Sequence[float], left: int, top: int, width: int, height: int) -> Axes:
        """Show a region of the image, in axes whose coordinates are the image's pixels."""
        x1, y1, x2, y2 = region
        scale = min(width / (x2 - x1), height / (y2 - y1))
        width, height = max(round((x2 - x1) * scale), 1), max(round((y2 - y1) * scale), 1)
        bottom = 1 - (top + height) / self._height
        axes = self._figure.add_axes((left / _WIDTH, bottom, width / _WIDTH, height / self._height))
        if self._photo:
            shown = self._photo.resize((width, height), box=(x1, y1, x2, y2), reducing_gap=2)
            axes.imshow(shown, extent=(x1, x2, y2, y1), aspect="auto", interpolation="nearest")
        axes.set(xlim=(x1, x2), ylim=(y2, y1), xticks=[], yticks=[], facecolor=_BLANK)
        return axes

    def _write(self, left: int, top: int, words: str, **style: Any) -> None:
        x, y = left / _WIDTH, 1 - top / self._height
        self._figure.text(x, y, words, va="top", parse_math=False, **style)

    def _legend(self, top: int, handles: list[Patch]) -> None:
        corner = (_MARGIN / _WIDTH, 1 - top / self._height)
        self._figure.legend(
            handles=handles,
            loc="upper left",
            bbox_to_anchor=corner,
            ncols=len(handles),
            frameon=False,
            borderaxespad=0,
        )


def _outcome_colour(item: ObjectResult) -> str:
    anywhere, partly, failing = _OUTCOMES.values()
    return anywhere if item.anywhere else partly if item.far or item.close or item.over else failing


def _rectangle(axes: Axes, box: Sequence[float], **style: Any) -> None:
    x1, y1, x2, y2 = box
    axes.add_artist(Rectangle((x1, y1), x2 - x1, y2 - y1, **{"facecolor": "none", **style}))


def _label(axes: Axes, x: float, y: float, words: str, colour: str, **placing: Any) -> None:
    axes.text(
        x, y, words, size=9, bbox={"facecolor": colour, "pad": 1.5, "linewidth": 0}, **placing
    )
