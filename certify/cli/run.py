from pathlib import Path
from typing import Annotated

from typer import Option

from certify.cli import options


def run(
    model: options.Model,
    data: options.Data,
    split: options.Split = None,
    images: options.Images = None,
    config: options.Config = None,
    guard: options.Guard = None,
    patch: options.Patch = None,
    classes: options.Classes = None,
    limit: options.Limit = None,
    precision: options.Precision = "fp32",
    device: options.Device = None,
    ray: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Spread images over this Ray cluster, or `local`."),
    ] = None,
    out: Annotated[
        Path | None, Option(help="The run's folder. Default: reports/MODEL-DATA.")
    ] = None,
    no_images: Annotated[
        bool, Option("--no-images", help="Leave pictures out of the report.")
    ] = False,
) -> None:
    """Certify a detector on a dataset. Repeat the command to resume."""
    from certify import api
    from certify.cli.progress import progress_bars
    from certify.report.terminal import say, show_report
    from certify.runs.planning import run_folder

    folder = run_folder(out, model, data, split)
    with progress_bars() as bar:
        result = api.run(
            model,
            data,
            split=split,
            images=images,
            config=config,
            guard=guard,
            patch=patch,
            classes=classes,
            limit=limit,
            precision=precision,
            device=device,
            ray=ray,
            out=folder,
            pictures=not no_images,
            progress=bar("images"),
        )
    show_report(result)
    say(f"Report: {folder / 'report.html'}")
