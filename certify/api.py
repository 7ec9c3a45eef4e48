"""The commands `certify run`, `certify report` and `certify tune` as Python functions."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from certify.config import ConfigSource, load_config
from certify.data.formats import AnyPath
from certify.data.maite import Data
from certify.deployment import GuardSource, RescorerSource, as_rescorer
from certify.errors import InputError
from certify.evaluation.attack_model import broken_warning
from certify.evaluation.derive import derive
from certify.evaluation.model import Report
from certify.evidence.record import check_patch_fits
from certify.evidence.store import EVIDENCE_FILE, open_evidence
from certify.files import write_whole
from certify.overwriting import FileType, check_output
from certify.progress import Progress, unwatched
from certify.proof.threat import Location
from certify.report.handover import update_sums
from certify.report.outputs import check_run_folder, remove_outputs, write_outputs
from certify.report.plots import trade_off_plot
from certify.runs.collect import collect
from certify.runs.folder import holding, mark_attempt
from certify.runs.planning import (
    Selection,
    as_list,
    open_runner,
    plan,
    read_data,
    run_folder,
    with_pixel_format,
)
from certify.runs.worker import Worker
from certify.training.tuning.search import Tuned, tune_on, view_choices
from detectors.loading import Model, as_detector
from detectors.protocol import Precision


def run(
    model: Model,
    data: Data,
    *,
    split: str | None = None,
    images: AnyPath | None = None,
    config: ConfigSource = None,
    guard: GuardSource = None,
    rescorer: RescorerSource = None,
    patch: str | None = None,
    classes: Sequence[str] | None = None,
    only: Sequence[str] | None = None,
    by: Sequence[str] | None = None,
    metadata: AnyPath | None = None,
    limit: int | None = None,
    precision: Precision = "fp32",
    device: str | None = None,
    ray: str | None = None,
    out: AnyPath | None = None,
    with_images: bool | None = None,
    pictures: bool | None = None,
    progress: Progress = unwatched,
) -> Report:
    """Certify `model` on `data`, and write the evidence and the reports to `out`.

    Images whose evidence is already stored in `out` are not run again.

    Args:
        model: A model name as on the command line, such as "best.pt"; a detector from `load`;
            or a loaded Ultralytics, torchvision or MAITE model.
        data: The labelled dataset: a COCO JSON file, a YOLO data.yaml, a folder, or a MAITE
            dataset.
        split: The dataset split to read. Default: the validation split.
        images: The image folder, if it is not found automatically. For a MAITE dataset, the
            folder to save its images under. Default: `out` with ".data" added.
        config: A YAML file, the name of a built-in config, or a mapping with the same keys.
        guard: An objectness guard, or the file that `certify guard train` wrote.
        rescorer: A rescorer, or the file that `certify rescorer train` wrote.
        patch: The patch size, such as "1%" or "32px". It overrides the config's.
        classes: Count only objects of these classes.
        only: Count only objects that satisfy all these selectors, such as "height>=100px".
            They replace the config's `scope`.
        by: Attributes, such as "timeofday". The report gives the figures for each of their values.
        metadata: A CSV file with attributes of the images. It is stored with the run.
        limit: Use only the first `limit` images, sorted by file name.
        precision: The floating-point format of the network.
        device: "cpu", "cuda" or "cuda:N". Default: CUDA if it is available.
        ray: The address of a Ray cluster to distribute the images over, or "local".
        out: The run folder. Default: reports/MODEL-DATA.
        with_images: Whether the HTML report shows images from the dataset. Default: as last
            chosen for this folder, and True for a new folder.
        pictures: Another name for `with_images`.
        progress: Called with the number of finished images and the total.

    Returns:
        The report, with the same fields as report.json.

    Raises:
        InputError: The data or a setting cannot be used, or `out` holds a file that the run
            would replace and patchcert did not write.
        ModelError: The model cannot be loaded, or it fails on an image.
    """
    folder = run_folder(out, model, data, split)
    mark_attempt(folder)
    check_run_folder(folder)
    settings = load_config(config).for_report(patch, only)
    settings.check_rescorer(rescorer is not None)
    available, count = read_data(data, split, images, limit, folder)
    selection = Selection.of(available, count, limit, classes, by, metadata)
    settings = with_pixel_format(settings, model, data)
    check_patch_fits(settings, selection.dataset)
    with ExitStack() as writing:
        with open_runner(model, guard, rescorer, settings, precision, device, ray) as runner:
            record = plan(runner.setup, selection, settings)
            writing.enter_context(holding(folder))
            evidence = writing.enter_context(open_evidence(folder, create=True))
            earlier = evidence.last_record()
            shown = _first_given(with_images, pictures, earlier.pictures if earlier else True)
            record = record.model_copy(update={"pictures": shown})
            # If this run stops early, an earlier report must not be left to pass a gate.
            remove_outputs(folder)
            evidence.save_record(record)
            record = collect(runner, record, evidence, progress)
        del runner  # frees the networks' memory for building the report
        evidence.save_record(record)
        report = derive(evidence, record, record.config, record.classes, record.by)
        write_outputs(folder, report, record.dataset if record.pictures else None)
    return report.warned(broken_warning(folder, report))


def rederive(
    run: AnyPath,
    *,
    config: ConfigSource = None,
    patch: str | None = None,
    classes: Sequence[str] | None = None,
    only: Sequence[str] | None = None,
    by: Sequence[str] | None = None,
    metadata: AnyPath | None = None,
    with_images: bool | None = None,
    pictures: bool | None = None,
) -> Report:
    """Rebuild a run's reports from its stored evidence. The model is not needed.

    Settings that are not given stay as they were in the run.

    Args:
        run: The folder that `certify.run` wrote.
        config: A YAML file, the name of a built-in config, or a mapping with the same keys.
        patch: The patch size, such as "1%" or "32px".
        classes: Count only objects of these classes.
        only: Count only objects that satisfy all these selectors, such as "height>=100px".
            They replace the config's `scope`.
        by: Attributes, such as "timeofday". The report gives the figures for each of their values.
        metadata: A CSV file with attributes of the images. It is stored with the run.
        with_images: Whether the HTML report shows images from the dataset. The choice is
            remembered for this folder.
        pictures: Another name for `with_images`.

    Returns:
        The new report, which has also replaced the reports in the folder.

    Raises:
        InputError: The run is unfinished or damaged, or the config needs boxes that the
            evidence does not hold.
    """
    folder = Path(run).expanduser()
    with open_evidence(folder) as evidence, holding(folder):
        check_run_folder(folder)
        stored = evidence.record()
        shown = _first_given(with_images, pictures, stored.pictures)
        record = stored.with_metadata(metadata).model_copy(update={"pictures": shown})
        settings = load_config(config, base=record.config).for_report(patch, only)
        settings = settings.settled(record)
        counted, keys = as_list(classes) or record.classes, as_list(by) or record.by
        report = derive(evidence, record, settings, counted, keys)
        if record != stored:
            # `verify` needs the metadata, and a later report must not bring hidden images back.
            evidence.save_record(record)
        write_outputs(folder, report, record.dataset if record.pictures else None)
    return report.warned(broken_warning(folder, report))


def tune(
    model: Model,
    data: Data,
    *,
    max_precision_loss: float,
    out: AnyPath,
    split: str | None = None,
    images: AnyPath | None = None,
    config: ConfigSource = None,
    rescorer: RescorerSource = None,
    objective: Location | None = None,
    lines: Sequence[int] = (),
    patch: str | None = None,
    classes: Sequence[str] | None = None,
    only: Sequence[str] | None = None,
    metadata: AnyPath | None = None,
    limit: int | None = None,
    precision: Precision = "fp32",
    device: str | None = None,
    evidence: AnyPath | None = None,
    progress: Progress = unwatched,
) -> Tuned:
    """Find the thresholds that certify the most objects within a given loss of precision.

    The arguments that are not listed here are the same as for `certify.run`.

    Args:
        max_precision_loss: How much precision the defence may lose on clean images, in
            percentage points.
        out: The YAML config to write. A plot of the trade-off is saved next to it as an SVG file.
        config: The config whose other settings are copied into the result.
        objective: Maximise certified recall at this patch location, even if the others fall.
        lines: Other numbers of cut lines per axis to try, besides the config's. Without
            them, fine cuts are tried instead.
        evidence: A run folder whose evidence is reused and extended. Default: reports/MODEL-DATA.

    Returns:
        The tuned config, with the recall and the loss of precision on the tuning images.

    Raises:
        InputError: The data or a setting cannot be used, or `out` is a file that patchcert did
            not write.
        ModelError: The model cannot be loaded, or it fails on an image.
    """
    if not 0 <= max_precision_loss <= 100:
        raise InputError("--max-precision-loss must be from 0 to 100 points")
    target, folder = Path(out).expanduser(), run_folder(evidence, model, data, split)
    if target.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{out}: --out must name a .yaml file")
    plot = target.with_suffix(".svg")
    check_output(target, FileType.TUNED_CONFIG, config)
    check_output(plot, FileType.SVG)
    check_output(folder / EVIDENCE_FILE, FileType.EVIDENCE)
    settings = load_config(config).for_report(patch, only)
    settings = settings.model_copy(update={"tuned_with_rescorer": rescorer is not None})
    if settings.defense.views == "none":
        raise InputError("views: none has no thresholds to tune")
    available, count = read_data(data, split, images, limit, folder)
    selection = Selection.of(available, count, limit, classes, metadata=metadata)
    settings = with_pixel_format(settings, model, data)
    check_patch_fits(settings, selection.dataset)
    detector = as_detector(model, precision, device, settings.detector)
    worker = Worker(detector, rescorer=as_rescorer(rescorer, device), model=model)
    trials = view_choices(settings.settled(detector), lines, selection.dataset)
    plans = [plan(worker.setup, selection, trial) for trial in trials]
    with holding(folder), open_evidence(folder, create=True) as store:
        try:
            records = [collect(worker, record, store, progress) for record in plans]
        finally:
            update_sums(folder, [store.path])
        tuned = tune_on(store, records, max_precision_loss, objective)
    write_whole(target, tuned.config.to_yaml())
    write_whole(plot, trade_off_plot(tuned))
    return tuned


def _first_given(*choices: bool | None) -> bool:
    return next(choice for choice in choices if choice is not None)
