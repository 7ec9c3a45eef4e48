"""`certify demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from certify.cli import options


def demo(
    model: Annotated[
        str, Option(help="The detector, given as for `certify run`.")
    ] = "hf:facebook/detr-resnet-50",
    lines: Annotated[int, Option(min=1, max=200, help="The number of cut lines per axis.")] = 4,
    precision: options.Precision = "fp32",
    device: options.Device = None,
    out: Annotated[Path, Option(help="The folder for the evidence and reports.")] = Path(
        "reports/demo"
    ),
) -> None:
    """Certify a pretrained detector on two sample images."""
    from certify import api
    from certify.cli.progress import progress_bars
    from certify.report.terminal import say, show_report
    from certify.runs.demo import LABEL_SCORE, label_images
    from detectors import load

    say(
        f"To finish quickly, the demo uses only {lines} cut lines per axis. The default of 20 "
        "certifies more objects. The two images are model-labelled: their labels are the model's "
        f"own boxes with a score above {LABEL_SCORE}, so the results are probably too optimistic."
    )
    detector = load(model, precision, device)
    labels = label_images(detector, out / "photos")
    with progress_bars() as bar:
        result = api.run(
            detector, labels, config={"defense": {"lines": lines}}, out=out, progress=bar("images")
        )
    show_report(result)
    say(f"Report: {out / 'report.html'}")
