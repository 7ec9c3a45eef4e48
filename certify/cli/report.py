from typing import Annotated

from typer import Option

from certify.cli import options


def report(
    run: options.Run,
    patch: options.Patch = None,
    config: options.Config = None,
    classes: options.Classes = None,
    pictures: Annotated[
        bool | None,
        Option(
            "--with-images/--no-images", help="Pictures in the report. Default: as last chosen."
        ),
    ] = None,
) -> None:
    """Derive a run's reports again from its evidence, without the model."""
    from certify.api import rederive
    from certify.report.terminal import say, show_report

    show_report(rederive(run, config=config, patch=patch, classes=classes, pictures=pictures))
    if config:
        say(f"These certificates are for the defence in {run / 'certified.yaml'}; deploy that.")
    say(f"Report: {run / 'report.html'}")
