"""`certify doctor`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from certify.cli import options

_OUTCOMES = {True: ("passed", "green"), False: ("FAILED", "bold red"), None: ("skipped", "")}


def doctor(
    model: Annotated[
        str | None,
        Argument(
            metavar="MODEL",
            help="The detector, given as for `certify run`. Default: a built-in test network.",
        ),
    ] = None,
    image: Annotated[
        Path | None,
        Option(
            help="An image with objects that the model finds. Default: a photo of a bus and people."
        ),
    ] = None,
    config: options.Config = None,
    precision: options.Precision = "fp32",
    device: options.Device = None,
) -> None:
    """Check that this machine runs a model correctly. Exits 1 on a failure."""
    from certify.report.terminal import say
    from certify.runs.doctor import doctor as examine

    result = examine(model, image=image, config=config, precision=precision, device=device)
    identity = result.identity
    say(f"Model: {result.model}")
    say(f"Runtime: {identity.runtime}. Device: {identity.device}. Precision: {identity.precision}.")
    say("Libraries: " + ", ".join(" ".join(entry) for entry in identity.libraries.items()))
    for check in result.checks:
        outcome, style = _OUTCOMES[check.passed]
        say(f"{outcome:8} {check.name}: {check.detail}.", style)
    if not result:
        say("A check failed. Do not certify or deploy with this model on this device.", "bold red")
        raise Exit(1)
    if frame := result.frame:
        method = (
            f"estimated from {frame.views_timed} of its {frame.views} views"
            if frame.views_timed < frame.views
            else f"measured with all its {frame.views} views"
        )
        say(f"A defended {frame.width}x{frame.height} frame: {frame.seconds:.3g} s, {method}.")
    else:
        say("To check your own model and time a frame, run `certify doctor MODEL`.")
