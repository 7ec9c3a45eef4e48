"""`certify demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from certify.cli import options


def demo(
    model: Annotated[
        str, Option(help="The detector, given as for `certify run`.")
    ] = "hf:facebook/detr-resnet-50",
    lines: Annotated[
        int | None,
        Option(min=1, max=200, help="The number of cut lines per axis. Default: the detector's."),
    ] = None,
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
    from certify.runs.demo import demo_defense, label_images, label_score
    from detectors import load

    detector = load(model, precision, device)
    say(
        "The two images are model-labelled: their labels are the model's own boxes with a score "
        f"above {label_score(detector)}, so the results are probably too optimistic."
    )
    labels = label_images(detector, out / "photos")
    defense = demo_defense(detector, lines)
    with progress_bars() as bar:
        result = api.run(
            detector, labels, config={"defense": defense}, out=out, progress=bar("images")
        )
    show_report(result)
    say(f"Report: {out / 'report.html'}")
