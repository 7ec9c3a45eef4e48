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
    precision: options.Precision = "fp32",
    device: options.Device = None,
    out: Annotated[
        Path | None, Option(help="The output folder. Default: reports/detect-SOURCE.")
    ] = None,
) -> None:
    """Run the defended detector; write annotated pictures or video, and COCO-format results."""
    from certify.cli.progress import progress_bar
    from certify.config import load_config
    from certify.defense.detector import DefendedDetector
    from certify.report.terminal import say
    from certify.runs.footage import check_source, detect_all
    from detectors import load

    folder = out or Path("reports", f"detect-{source.resolve().stem}")
    settings = load_config(config)
    check_source(source, folder)
    detector = DefendedDetector(load(model, precision, device), settings)
    with progress_bar("images") as progress:
        results = detect_all(detector, source, folder, progress)
    recovered = sum(box["recovered"] for box in results.boxes)
    say(
        f"Images: {len(results.images)}. Boxes: {len(results.boxes)}, of which "
        f"{recovered} recovered from views."
    )
    say(f"Results: {folder / 'results.json'}")
