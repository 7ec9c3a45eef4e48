from pathlib import Path
from typing import Annotated

from typer import Option

from certify.cli import options


def demo(
    model: Annotated[
        str, Option(help="Any model that `run` takes.")
    ] = "hf:facebook/detr-resnet-50",
    lines: Annotated[int, Option(min=1, max=200, help="Cut lines an axis.")] = 4,
    precision: options.Precision = "fp32",
    out: Annotated[Path, Option(help="The run's folder.")] = Path("reports/demo"),
) -> None:
    """Certify a pretrained detector on two photos."""
    from certify import api
    from certify.cli.progress import progress_bars
    from certify.report.terminal import say, show_report
    from certify.runs.demo import LABEL_SCORE, label_photos
    from detectors import load

    say(
        f"The demo uses only {lines} lines an axis, to finish quickly; the default of 20 certifies "
        f"more. Its two photos are model-labelled: the labels are the model's own boxes above "
        f"{LABEL_SCORE}, so the clean figures flatter it."
    )
    detector = load(model, precision)
    labels = label_photos(detector, out / "photos")
    with progress_bars() as bar:
        result = api.run(
            detector, labels, config={"defense": {"lines": lines}}, out=out, progress=bar("images")
        )
    show_report(result)
    say(f"Report: {out / 'report.html'}")
