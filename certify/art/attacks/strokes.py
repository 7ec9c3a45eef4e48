"""A differentiable renderer of Bezier strokes. Gradients reach points, widths and colours."""

import base64
from dataclasses import dataclass

import torch
from torch import Tensor

from certify.art.pixels import to_pixels
from certify.data.drawing import encode_image
from certify.overwriting import STAMP

SEGMENTS = 3
_FLATNESS = 0.15  # the largest distance from a curve to its straight pieces, in pixels
_ALMOST_OPAQUE = 1 - 1e-6  # keeps a logarithm finite


@dataclass(frozen=True)
class Strokes:
    """A list of strokes. Later strokes are drawn on top of earlier ones."""

    points: Tensor  # (n, 10, 2), `x y` in pixels: three cubic segments that share their ends
    widths: Tensor  # (n,), in pixels
    colours: Tensor  # (n, 3), from 0 to 255

    def __len__(self) -> int:
        return len(self.widths)

    @property
    def parts(self) -> tuple[Tensor, Tensor, Tensor]:
        """The three tensors that are optimised."""
        return self.points, self.widths, self.colours

    def plus(self, others: "Strokes") -> "Strokes":
        """Return these strokes followed by `others`, detached from any gradients."""
        return Strokes(
            *(torch.cat(pair).detach() for pair in zip(self.parts, others.parts, strict=True))
        )

    def over(self, canvas: Tensor) -> Tensor:
        """Draw on a canvas of shape (3, height, width). Time grows with the painted area."""
        height, width = canvas.shape[1:]
        starts, ends, owner = self._pieces()
        # Opacity is 0 at this distance from the curve, and 1 from one pixel nearer.
        reach = self.widths[owner] / 2 + 0.5
        pixel, piece = _nearest_pieces(starts, ends, reach, owner, width, height)
        centres = torch.stack([pixel % width, pixel // width], 1) + 0.5
        distance = _distance(centres, starts.index_select(0, piece), ends.index_select(0, piece))
        paint = (reach.index_select(0, piece) - distance).clamp(0, _ALMOST_OPAQUE)
        return _blend(canvas, pixel, paint, self.colours.index_select(0, owner[piece]))

    def to_svg(self, canvas: Tensor) -> str:
        """Return an SVG document with the strokes over the embedded canvas."""
        height, width = canvas.shape[1:]
        background = base64.b64encode(encode_image(to_pixels(canvas), "PNG")).decode()
        paths = []
        for points, thickness, colour in zip(*(part.tolist() for part in self.parts), strict=True):
            first, *rest = (f"{x:.2f},{y:.2f}" for x, y in points)
            paths.append(
                f'<path d="M{first} C{" ".join(rest)}" stroke="#{bytes(map(round, colour)).hex()}" '
                f'stroke-width="{thickness:.2f}"/>\n'
            )
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}">\n'
            f"<!-- {STAMP} -->\n"
            f'<image width="{width}" height="{height}" '
            f'href="data:image/png;base64,{background}"/>\n'
            '<g fill="none" stroke-linecap="round" stroke-linejoin="round">\n'
            f"{''.join(paths)}</g>\n</svg>\n"
        )

    def _pieces(self) -> tuple[Tensor, Tensor, Tensor]:
        """Split the curves into straight pieces. Return each one's start, end and stroke."""
        segments = self.points.unfold(1, 4, 3).flatten(0, 1)
        bend = segments.detach().diff(n=2).norm(dim=1).amax(1)
        counts = (0.75 * bend / _FLATNESS).sqrt().long() + 1
        segment, number = _ragged(counts)
        t = (torch.stack([number, number + 1], 1) / counts[segment, None]).to(segments.dtype)
        basis = torch.stack([(1 - t) ** 3, 3 * (1 - t) ** 2 * t, 3 * (1 - t) * t**2, t**3], 2)
        starts, ends = (basis @ segments.index_select(0, segment).mT).unbind(1)
        return starts, ends, segment // SEGMENTS


def _ragged(counts: Tensor) -> tuple[Tensor, Tensor]:
    """Return every pair `i, j` with `j < counts[i]`."""
    outer = torch.repeat_interleave(counts)
    return outer, torch.arange(len(outer)) - (counts.cumsum(0) - counts)[outer]


@torch.no_grad()
def _nearest_pieces(
    starts: Tensor, ends: Tensor, reach: Tensor, owner: Tensor, width: int, height: int
) -> tuple[Tensor, Tensor]:
    """For each pixel, find the nearest piece of each stroke on it, from the top stroke down."""
    low = (starts.minimum(ends) - reach[:, None] - 0.5).ceil().clamp(min=0).long()
    high = (
        (starts.maximum(ends) + reach[:, None] + 0.5)
        .floor()
        .long()
        .minimum(torch.tensor([width, height]))
    )
    sides = (high - low).clamp(min=0)
    piece, within = _ragged(sides.prod(1))
    across = sides[:, 0][piece]
    xy = low.index_select(0, piece) + torch.stack([within % across, within // across], 1)
    distance = _distance(xy + 0.5, starts.index_select(0, piece), ends.index_select(0, piece))
    near = (distance < reach[piece]).nonzero()[:, 0]
    piece, distance, pixel = piece[near], distance[near], (xy[:, 1] * width + xy[:, 0])[near]
    pairs, pair = (pixel * len(owner) - owner[piece]).unique(return_inverse=True)
    least = distance.new_zeros(len(pairs)).scatter_reduce(
        0, pair, distance, "amin", include_self=False
    )
    nearest = (distance == least[pair]).nonzero()[:, 0]
    chosen = torch.zeros_like(pairs).scatter_reduce(0, pair[nearest], nearest, "amax")
    return pixel[chosen], piece[chosen]


def _distance(points: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    (x, y), (dx, dy) = (points - starts).unbind(1), (ends - starts).unbind(1)
    along = ((x * dx + y * dy) / (dx * dx + dy * dy + 1e-9)).clamp(0, 1)
    return ((x - along * dx) ** 2 + (y - along * dy) ** 2 + 1e-9).sqrt()


def _blend(canvas: Tensor, pixel: Tensor, paint: Tensor, colours: Tensor) -> Tensor:
    """Alpha-blend all layers at once, with a running sum of the logarithms of transparency."""
    clear = torch.log1p(-paint.double())
    above = clear.cumsum(0) - clear
    above = above - above.index_select(0, torch.searchsorted(pixel, pixel))
    showing = paint * above.exp().to(paint.dtype)
    flat = canvas.flatten(1).to(paint.dtype)
    return flat.index_add(1, pixel, showing * (colours.T - flat[:, pixel])).view_as(canvas)
