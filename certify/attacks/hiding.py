"""Hiding one object, first from the undefended detector and then from the defended one.

Gradients only guide the search. Each result is judged on the 8-bit image, by the deployed code.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import cv2
import numpy as np
import torch

from certify.attacks.losses import PassLoss, ViewLoss
from certify.attacks.patches import Patches, Position, descend
from certify.attacks.search import Moves
from certify.attacks.target import Target
from certify.defense.admission import admit
from certify.defense.output import Defended
from certify.defense.passes import whole_pass
from certify.deployment import DefendedDetector
from certify.proof.threat import LOCATIONS
from detectors.gradients import Differentiable
from detectors.protocol import Pixels

_STARTS = 6
_STEPS_BETWEEN_JUDGEMENTS = 15


@dataclass(frozen=True)
class Judged:
    """What the defended detector does on one patched image."""

    patches: Patches
    output: Defended
    views: list[list[int]]  # the views whose admitted boxes still find the object
    hidden: bool
    unalerted: bool  # no box overlaps the object, and there is no alert
    broken: bool  # a certificate promised that this could not happen

    @property
    def harm(self) -> tuple[bool, bool, bool, int]:
        """A sort key: the more successful the attack, the higher."""
        return self.broken, self.unalerted, self.hidden, -len(self.views)


@dataclass(frozen=True)
class Outcome:
    """The result of attacking one object."""

    plain_hidden: bool
    transferred: Judged  # the patches that were optimised against the undefended detector
    worst: Judged  # the most harmful patches for the defended detector


class Attacker:
    """Searches for patches that hide one object."""

    def __init__(
        self, defended: DefendedDetector, target: Target, rng: np.random.Generator
    ) -> None:
        self._defended, self._target, self._rng = defended, target, rng
        self._defense, self._count = defended.defense, target.threat.patches
        self._planes = torch.from_numpy(target.image).permute(2, 0, 1).float()

    def optimise(self, detector: Differentiable, steps: int, moves: Moves) -> Outcome:
        """Optimise the patches' content and position with the detector's gradients."""
        target = self._target
        base = PassLoss(detector, target, self._defense.base_threshold)
        noise = torch.from_numpy(
            self._rng.integers(0, 2, (self._count, 3, *target.patch_wh[::-1])) * 255.0
        ).float()
        start = self._best_start(noise, target.starts(_STARTS, self._rng), base)
        patches = start
        for patches in descend(self._planes, start, base, target.allows, steps, moves, self._rng):
            if base.seems_hidden and self._hides_from_plain(patches):
                break
        transferred = self._judge(patches)
        tried = self._adapt(detector, base, transferred, steps // 2, moves)
        return self._outcome(self._hides_from_plain(patches), transferred, tried)

    def paste(self, patch_image: Pixels) -> Outcome:
        """Try a ready-made patch near the object, and at positions that have no witness."""
        resized = cv2.resize(patch_image, self._target.patch_wh, interpolation=cv2.INTER_AREA)
        content = torch.from_numpy(resized).permute(2, 0, 1).float().expand(self._count, -1, -1, -1)
        tried = list(self._placed(content, self._target.starts(2 * _STARTS, self._rng)))
        hiding = next(filter(self._hides_from_plain, tried), None)
        transferred = self._judge(hiding or tried[0])
        exposed = self._placed(content, self._target.starts(3, self._rng, unwitnessed=True))
        return self._outcome(
            hiding is not None, transferred, [transferred, *map(self._judge, exposed)]
        )

    def _outcome(self, plain_hidden: bool, transferred: Judged, tried: Iterable[Judged]) -> Outcome:
        worst = max(tried, key=lambda judged: judged.harm)
        worst = self._broken_elsewhere(worst) or worst
        return Outcome(plain_hidden or self._hides_from_plain(worst.patches), transferred, worst)

    def _adapt(
        self, detector: Differentiable, base: PassLoss, latest: Judged, steps: int, moves: Moves
    ) -> Iterator[Judged]:
        """Attack the base pass, the guard and the views that see the patch, all together.

        The search starts from a position without a witness, if there is one.
        """
        yield latest
        if self._won(latest):
            return
        target, guard, start = self._target, self._defended.guard, latest.patches
        weak = target.starts(_STARTS, self._rng, unwitnessed=True)
        if not weak and self._count == 1:
            steps //= 3  # every position is certified, so this only tests the certificate
        elif weak and not self._seen_by_all(start.positions, latest.views):
            start = self._best_start(start.content, weak, base)
            yield (latest := self._judge(start))
        width, height = target.patch_wh
        view_losses = self._view_losses(detector, latest)
        view = next(view_losses)

        def loss(image: torch.Tensor) -> torch.Tensor:
            total = base(image) + (view(image) if view else 0)
            if guard:
                regions = ((x, y, x + width, y + height) for x, y in latest.patches.positions)
                total = total + sum(guard.trace(image, region).sum() for region in regions)
            return total

        def allowed(position: Position) -> bool:
            return target.allows(position) and (
                self._count > 1 or self._seen_by_all([position], latest.views)
            )

        for step, patches in enumerate(
            descend(self._planes, start, loss, allowed, steps, moves, self._rng), 1
        ):
            if step == steps or (step % _STEPS_BETWEEN_JUDGEMENTS == 0 and base.seems_hidden):
                yield (latest := self._judge(patches))
                if self._won(latest):
                    return
                view_losses = self._view_losses(detector, latest)
            # Moves are compared by their loss, so the view stays the same while the patch moves.
            if moves == "none" or step > steps / 5 + 1:
                view = next(view_losses)

    def _view_losses(self, detector: Differentiable, judged: Judged) -> Iterator[PassLoss | None]:
        """Cycle through the views that still find the object, in random order, one per step."""
        seeing = [v for v in judged.views if self._seen_by_all(judged.patches.positions, [v])]
        losses = [
            ViewLoss(detector, self._target, self._defended, seeing[i])
            for i in self._rng.permutation(len(seeing))
        ]
        return cycle(losses or [None])

    def _broken_elsewhere(self, best: Judged) -> Judged | None:
        """Try the best patch in each certified location too, since the search avoids those."""
        target = self._target
        verdicts = target.item.guard.combined if target.item.guard else target.item
        tried = target.location_of(list(best.patches.positions))
        for location in LOCATIONS[:3] if target.location == "anywhere" and not best.broken else ():
            if verdicts[location] and location != tried:
                starts = replace(target, location=location).starts(self._count, self._rng)
                if (judged := self._judge(next(self._placed(best.patches.content, starts)))).broken:
                    return judged
        return None

    def _won(self, judged: Judged) -> bool:
        return judged.broken or (judged.unalerted if self._defended.guard else judged.hidden)

    def _seen_by_all(self, positions: Sequence[Position], views: list[list[int]]) -> bool:
        width, height = self._target.patch_wh
        return all(
            any(x + width > x1 and x < x2 and y + height > y1 and y < y2 for x, y in positions)
            for x1, y1, x2, y2 in views
        )

    def _placed(self, content: torch.Tensor, starts: list[Position]) -> Iterator[Patches]:
        # A second patch starts from the other end of the list, so that the two are far apart.
        return (
            Patches(content, [at, starts[-1 - i]][: self._count]) for i, at in enumerate(starts)
        )

    def _best_start(self, content: torch.Tensor, starts: list[Position], loss: PassLoss) -> Patches:
        with torch.no_grad():
            return min(self._placed(content, starts), key=lambda p: loss(p.on(self._planes)).item())

    def _hides_from_plain(self, patches: Patches) -> bool:
        found = whole_pass(
            self._defended.detector, patches.pasted(self._target.image), self._defense
        )
        return not self._target.finding(found.above(self._defense.base_threshold)).any()

    def _judge(self, patches: Patches) -> Judged:
        target, defended = self._target, self._defended
        image = patches.pasted(target.image)
        output, passes = defended.with_passes(image)
        admitted = admit(passes.seen, self._defense, target.kinds)
        views = np.unique(admitted.rects[target.finding(admitted.found)], axis=0).tolist()
        hidden = not target.finding(output).any()
        unalerted = not target.overlapping(output).any() and not output.alert
        location = target.location_of(list(patches.positions))
        broken = hidden and bool(target.item[location])
        if guarded := target.item.guard:
            broken |= unalerted and bool(guarded.combined[location])
            base = output.base
            if guarded.alone[location] and not target.overlapping(base).any():
                broken |= not len(defended.alert_boxes(image, base))
        return Judged(patches, output, views, hidden, unalerted, broken)
