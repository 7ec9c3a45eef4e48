"""`certify report`."""

from certify.cli import options


def report(
    run: options.Run,
    patch: options.Patch = None,
    config: options.Config = None,
    classes: options.Classes = None,
    only: options.Only = None,
    by: options.By = None,
    metadata: options.Metadata = None,
    with_images: options.WithImages = None,
) -> None:
    """Rebuild a run's reports from its stored evidence. The model is not needed."""
    from certify.api import rederive
    from certify.report.terminal import say, show_report

    show_report(
        rederive(
            run,
            config=config,
            patch=patch,
            classes=classes,
            only=only,
            by=by,
            metadata=metadata,
            with_images=with_images,
        )
    )
    if config:
        say(
            f"These certificates are for the defence in {run / 'certified.yaml'}. Deploy that file."
        )
    if patch or classes or only or config:
        say(f"This replaced the run's report. `certify report {run}` restores the run's own.")
    say(f"Report: {run / 'report.html'}")
