"""`certify attack`: attacking a run's objects one at a time, and saving each result."""

import random
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import Literal, get_args

import numpy as np

from certify.attacks.hiding import Attacker, Judged
from certify.attacks.result import AttackResult
from certify.attacks.search import Moves
from certify.attacks.target import Target
from certify.data.drawing import save_image
from certify.data.formats import AnyPath
from certify.data.images import ImageFile
from certify.data.selectors import parse_scope
from certify.defense.kinds import Kinds
from certify.deployment import DefendedDetector
from certify.errors import InputError
from certify.evaluation.attack_model import (
    ATTACK_FILE,
    AttackSettings,
    Scene,
    Trial,
    broken_picture,
    broken_warning,
    open_attack,
)
from certify.evaluation.counting import Counted
from certify.evaluation.metrics import finding
from certify.evaluation.model import Report
from certify.evidence.record import RunRecord, digest, short_hash
from certify.evidence.store import Evidence, open_evidence
from certify.files import write_whole
from certify.progress import Progress, unwatched
from certify.proof.threat import Location
from certify.report.outputs import check_run_folder, write_outputs
from certify.review.finished_run import read_finished
from certify.runs.folder import holding
from certify.runs.reload import reload_certified
from certify.runs.worker import load_pixels
from detectors.boxes import Flags
from detectors.detections import Detections
from detectors.errors import blaming
from detectors.gradients import Differentiable
from detectors.loading import Model

Objects = Literal["found", "certified", "all"]


def attack(
    run: AnyPath,
    *,
    limit: int | None = None,
    location: Location | Sequence[Location] = "anywhere",
    objects: Objects = "found",
    only: Sequence[str] | None = None,
    patch_image: AnyPath | None = None,
    steps: int = 100,
    moves: Moves = "random",
    seed: int = 0,
    model: Model | None = None,
    guard: AnyPath | None = None,
    rescorer: AnyPath | None = None,
    device: str | None = None,
    progress: Progress = unwatched,
) -> AttackResult:
    """Attack a run's objects, and add the results to its `attack.json` and its reports.

    Repeating a call resumes it. A higher `limit` adds objects, and other settings add trials.
    Earlier trials are always kept.

    Args:
        run: The folder that `certify.run` wrote.
        limit: Attack only this many objects per location, chosen at random.
        location: Where the patch may be: "far", "close", "over", "anywhere", or a list of these.
        objects: Attack those that the undefended detector has "found", the "certified" ones,
            or "all".
        only: Attack only objects that satisfy all these selectors, such as "height>=100px".
        patch_image: An image file to use as the patch. Default: optimise one, with gradients.
        steps: Attack steps against the undefended detector. Half as many are used against the
            defended one.
        moves: How the patch is moved in the early steps: "none", in one "random" direction, or in
            the best of all four ("full").
        seed: The seed for choosing the objects and for the search.
        model: The run's model, if it has moved or was not loaded from a file.
        guard: The run's guard, if it has moved.
        rescorer: The run's rescorer, if it has moved.
        device: "cpu", "cuda" or "cuda:N". Default: the device that the run used.
        progress: Called with the number of finished trials and the total.

    Returns:
        All results for the run's claim. A broken certificate does not raise an error, but makes
        the result false.

    Raises:
        InputError: The run is unfinished, an argument is invalid, there is no object to attack,
            or the model is not the one that was certified.
        ModelError: The model cannot be loaded or run.
    """
    folder = Path(run).expanduser()
    locations = [location] if isinstance(location, str) else list(location)
    _check_arguments(locations, objects, moves, limit, steps, seed)
    patch_file = ImageFile.read(Path(patch_image).expanduser()) if patch_image else None
    guard, rescorer = (Path(file).expanduser() if file else None for file in (guard, rescorer))
    settings = AttackSettings(
        seed=seed, steps=steps, moves=moves, patch_image=patch_file.sha256 if patch_file else None
    )
    with open_evidence(folder) as evidence, holding(folder):
        check_run_folder(folder)
        report, record = read_finished(folder), evidence.record()
        result, weights = open_attack(folder, report), report.provenance.hashes.weights
        in_scope = report.object_table().require(parse_scope(only))
        defended = reload_certified(record, report.config, model, guard, rescorer, device)
        attacker = _RunAttacker(folder, report, evidence, record, defended, patch_file)
        jobs = [
            (at, row)
            for at in dict.fromkeys(locations)
            for row in attacker.choose(at, objects, in_scope, seed, limit)
        ]
        if not jobs:
            raise InputError(f"{folder}: there is no object to attack with --objects {objects}")
        done = {
            (at, trial.object)
            for at, campaign in result.by_location.items()
            for trial in campaign.trials
            if trial.settings == settings
        }
        # Keeps these trials' image files apart from those of other claims and settings.
        tag = short_hash(digest([result.basis, settings.model_dump()]))
        todo = [job for job in jobs if job not in done]
        progress(len(jobs) - len(todo), len(jobs))
        try:
            for count, (at, row) in enumerate(todo, len(jobs) - len(todo) + 1):
                trial = attacker.attack(row, at, settings, f"{at}-{row}-{tag}")
                result = result.with_trial(at, trial, weights)
                write_whole(folder / ATTACK_FILE, result.model_dump_json())
                progress(count, len(jobs))
        finally:  # even after an error, a broken certificate must reach the reports
            write_outputs(folder, report, record.dataset if record.pictures else None)
    return AttackResult.of(result, report, broken_warning(folder, report))


def _check_arguments(
    locations: Sequence[str], objects: str, moves: str, limit: int | None, steps: int, seed: int
) -> None:
    for name, values, choices in (
        ("location", locations or [""], get_args(Location)),
        ("objects", [objects], get_args(Objects)),
        ("moves", [moves], get_args(Moves)),
    ):
        if wrong := [value for value in values if value not in choices]:
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {wrong[0]!r}")
    for name, number, least in (("limit", limit, 1), ("steps", steps, 1), ("seed", seed, 0)):
        if number is not None and number < least:
            raise InputError(f"{name} must be at least {least}")


class _RunAttacker:
    """Chooses objects of one run, attacks them and saves the patches."""

    def __init__(
        self,
        folder: Path,
        report: Report,
        evidence: Evidence,
        record: RunRecord,
        defended: DefendedDetector,
        patch_file: ImageFile | None,
    ) -> None:
        if not patch_file and not isinstance(defended.detector, Differentiable):
            raise InputError(
                f"{defended.detector.source}: this model gives no gradients, so a patch cannot be "
                "optimised; give a ready-made one with --patch-image"
            )
        self._folder, self._report = folder, report
        self._evidence, self._defended = evidence, defended
        self._patch_image = patch_file.decode() if patch_file else None
        self._record = record
        self._images = record.images_by_name()
        self._labels = Counted.of(record, report.config, report.data.classes).match.labels
        self._kinds = Kinds(report.config.defense, record.names)

    def choose(
        self, location: Location, objects: Objects, in_scope: Flags, seed: int, limit: int | None
    ) -> list[int]:
        """Return the objects to attack, in a seeded order that does not depend on `limit`."""
        items = self._report.objects
        wanted = (
            row
            for row in random.Random(seed).sample(range(len(items)), len(items))
            if in_scope[row]
            and items[row][location] is not None
            and (objects != "certified" or items[row][location])
            and (objects != "found" or len(self._clean_boxes(row)))
        )
        return list(islice(wanted, limit))

    def attack(self, row: int, location: Location, settings: AttackSettings, name: str) -> Trial:
        """Attack one object. `name` is the start of the names of the trial's image files."""
        item, detector = self._report.objects[row], self._defended.detector
        image = load_pixels(*self._images[item.image])
        target = Target(
            image, item, self._labels[item.name], self._report.config.threat, self._kinds, location
        )
        attacker = Attacker(self._defended, target, np.random.default_rng([settings.seed, row]))
        start = perf_counter()
        with blaming(f"attacking {item.described()}"):
            if self._patch_image is not None:
                outcome = attacker.paste(self._patch_image)
            else:
                assert isinstance(detector, Differentiable)
                outcome = attacker.optimise(detector, settings.steps, settings.moves)
        worst = outcome.worst
        if worst.broken:
            save_image(
                worst.patches.pasted(image),
                broken_picture(self._folder, self._report, name),
            )
        return Trial(
            settings=settings,
            object=row,
            certified=bool(item[location]),
            plain_hidden=outcome.plain_hidden,
            defended_hidden=worst.hidden,
            unalerted=worst.unalerted,
            certified_broken=worst.broken,
            clean_boxes=self._clean_boxes(row).boxes.tolist(),
            against_plain=self._scene(outcome.transferred, target, f"{name}-plain"),
            against_defended=self._scene(worst, target, f"{name}-defended"),
            seconds=perf_counter() - start,
        )

    def _scene(self, judged: Judged, target: Target, name: str) -> Scene:
        file = f"attack/{name}.png"
        stacked = judged.patches.content.permute(0, 2, 3, 1).flatten(0, 1).byte().numpy()
        save_image(stacked, self._folder / file)
        output = judged.output
        base_boxes = output.base.boxes[target.finding(output.base)]
        # If no base box finds the object, then even a box that has only grown has recovered it.
        recovered = target.finding(output) & (output.recovered | (len(base_boxes) == 0))
        return Scene(
            patch_file=file,
            positions=list(judged.patches.positions),
            base_boxes=base_boxes.tolist(),
            recovered_boxes=output.boxes[recovered].tolist(),
        )

    def _clean_boxes(self, row: int) -> Detections:
        """Return the undefended detector's boxes that find the object on the clean image."""
        item, config = self._report.objects[row], self._report.config
        whole = self._evidence.passes(self._record.pipeline, self._images[item.image][1]).whole
        base = whole.above(config.defense.base_threshold)
        label = np.array([self._labels[item.name]])
        return base.take(finding(base, np.array([item.box]), label, config.threat, self._kinds)[0])
