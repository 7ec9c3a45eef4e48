"""`certify run`, `report` and `tune` as functions."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from certify.config import Config, ConfigSource, load_config
from certify.data.formats import AnyPath, read_dataset
from certify.deployment import GuardSource
from certify.errors import InputError
from certify.evaluation.derive import derive
from certify.evaluation.model import Report
from certify.evidence.store import open_evidence
from certify.files import read_yaml, reading, write_whole
from certify.progress import Progress, unwatched
from certify.proof.threat import Location
from certify.report.outputs import check_unclaimed, remove_outputs, write_outputs
from certify.report.plots import trade_off_plot
from certify.runs.collect import collect
from certify.runs.folder import holding, mark_attempt
from certify.runs.planning import (
    as_list,
    choose_images,
    open_detector,
    open_runner,
    plan,
    run_folder,
)
from certify.runs.worker import Worker
from certify.training.tuning.search import Tuned, tune_on
from detectors.loading import Model
from detectors.protocol import Precision


def run(
    model: Model,
    data: AnyPath,
    *,
    split: str | None = None,
    images: AnyPath | None = None,
    config: ConfigSource = None,
    guard: GuardSource = None,
    patch: str | None = None,
    classes: Sequence[str] | None = None,
    limit: int | None = None,
    precision: Precision = "fp32",
    device: str | None = None,
    ray: str | None = None,
    out: AnyPath | None = None,
    pictures: bool = True,
    progress: Progress = unwatched,
) -> Report:
    """Certify `model` on `data`, and write the evidence and the reports to `out`.

    Images whose evidence `out` already holds are not run again.
    """
    folder = run_folder(out, model, data, split)
    check_unclaimed(folder)
    mark_attempt(folder)
    settings = load_config(config).for_report(patch)
    available = read_dataset(data, split, images)
    dataset = choose_images(available, limit, settings)
    with ExitStack() as writing:
        with open_runner(model, guard, settings.defense, precision, device, ray) as runner:
            record = plan(
                runner.setup,
                dataset,
                settings,
                available_images=len(available.samples),
                limit=limit,
                classes=classes,
                pictures=pictures,
            )
            writing.enter_context(holding(folder))
            evidence = writing.enter_context(open_evidence(folder, create=True))
            # If this run stops early, no earlier report may be left to pass a gate.
            remove_outputs(folder)
            evidence.save_record(record)
            record = collect(runner, record, evidence, progress)
        del runner  # the report can have the networks' memory
        evidence.save_record(record)
        report = derive(evidence, record, record.config, record.classes)
        write_outputs(folder, report, record.dataset if pictures else None)
    return report


def rederive(
    run: AnyPath,
    *,
    config: ConfigSource = None,
    patch: str | None = None,
    classes: Sequence[str] | None = None,
    pictures: bool | None = None,
) -> Report:
    """Write a run's reports again from its evidence. What is not given is as the run had it."""
    folder = Path(run).expanduser()
    with open_evidence(folder) as evidence, holding(folder):
        record = evidence.record()
        settings = load_config(record.config if config is None else config).for_report(patch)
        settings = settings.settled(record.view_depth)
        report = derive(evidence, record, settings, as_list(classes) or record.classes)
        if pictures is not None and pictures != record.pictures:
            # Remembered, so that a later report does not bring confidential pictures back.
            record = record.model_copy(update={"pictures": pictures})
            evidence.save_record(record)
        write_outputs(folder, report, record.dataset if record.pictures else None)
    return report


def tune(
    model: Model,
    data: AnyPath,
    *,
    max_precision_loss: float,
    out: AnyPath,
    split: str | None = None,
    images: AnyPath | None = None,
    config: ConfigSource = None,
    objective: Location | None = None,
    lines: Sequence[int] = (),
    patch: str | None = None,
    classes: Sequence[str] | None = None,
    limit: int | None = None,
    precision: Precision = "fp32",
    device: str | None = None,
    evidence: AnyPath | None = None,
    progress: Progress = unwatched,
) -> Tuned:
    """Write to `out` the config that certifies most within a loss of precision, given in points."""
    if not 0 <= max_precision_loss <= 100:
        raise InputError("--max-precision-loss must be from 0 to 100 points")
    if (target := Path(out).expanduser()).suffix.lower() not in (
        ".yaml",
        ".yml",
    ) or target.is_dir():
        raise InputError(f"{out}: name a .yaml file to write")
    if target.exists():
        with reading(f"{out} would be overwritten, but is not a config"):
            Config.model_validate(read_yaml(target) or {})
    settings = load_config(config).for_report(patch)
    if settings.defense.views == "none":
        raise InputError("views: none has no thresholds to tune")
    given = settings.model_dump()
    counts = dict.fromkeys([settings.defense.lines, *lines])
    trials = [load_config(given | {"defense": given["defense"] | {"lines": n}}) for n in counts]
    available = read_dataset(data, split, images)
    dataset = choose_images(available, limit, settings)
    worker = Worker(open_detector(model, precision, device))
    plans = [
        plan(
            worker.setup,
            dataset,
            trial,
            available_images=len(available.samples),
            limit=limit,
            classes=classes,
        )
        for trial in trials
    ]
    folder = run_folder(evidence, model, data, split)
    with holding(folder), open_evidence(folder, create=True) as store:
        records = [collect(worker, record, store, progress) for record in plans]
        tuned = tune_on(store, records, max_precision_loss, objective)
    write_whole(target, tuned.config.to_yaml())
    write_whole(target.with_suffix(".svg"), trade_off_plot(tuned))
    return tuned
