"""`certify detect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from certify.cli import options


def detect(
    model: options.Model,
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="An image, a folder of images or a video.")
    ],
    config: options.Config = None,
    guard: options.Guard = None,
    rescorer: options.Rescorer = None,
    precision: options.CertifiedPrecision = None,
    device: options.Device = None,
    out: Annotated[
        Path | None, Option(help="The output folder. Default: reports/detect-SOURCE.")
    ] = None,
) -> None:
    """Run the defended detector. Writes annotated images or video, and results in COCO format."""
    from certify.cli.progress import progress_bars
    from certify.config import load_config
    from certify.deployment import DefendedDetector
    from certify.report.terminal import say
    from certify.runs.detection import RESULTS_FILE, DetectionJob

    folder = out or Path("reports", f"detect-{source.resolve().stem}")
    settings = load_config(config)
    job = DetectionJob.plan(source, folder)
    detector = DefendedDetector(
        model, settings, guard, rescorer, precision=precision, device=device
    )
    if (certified := settings.certified_with) and certified.machine != detector.binding.machine:
        say(
            f"The certificates are for {certified.machine}, but this is "
            f"{detector.binding.machine}. Check them here with `certify verify RUN --rerun all`."
        )
    if not certified:
        say("The config is not a run's certified.yaml, so no certificate is checked to apply.")
    with progress_bars() as bar:
        results = job.run(detector, bar("images"))
    recovered = sum(box["recovered"] for box in results.boxes)
    say(
        f"Images: {len(results.images)}. Boxes: {len(results.boxes)}, of which "
        f"{recovered} recovered from views."
    )
    if job.video and job.video.declared_frames > len(results.images):
        say(
            f"The video's header suggests {job.video.declared_frames} frames. Fewer are normal for "
            "a trimmed clip or a variable frame rate; otherwise the file is incomplete."
        )
    if guard:
        say(f"Alerts: {sum(image['alert'] for image in results.images)}.")
    say(f"Results: {folder / RESULTS_FILE}")
