"""`certify tune`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from certify.cli import options


@options.with_run_options
def tune(
    max_precision_loss: Annotated[
        float,
        Option(
            metavar="POINTS",
            help="How much precision the defence may lose on clean images, in percentage points.",
        ),
    ],
    out: Annotated[
        Path,
        Option(help="The config file to write. A plot of the trade-off is saved next to it."),
    ],
    objective: Annotated[
        Literal["far", "close", "over", "anywhere"] | None,
        Option(help="Maximise certified recall at this patch location, even if the others fall."),
    ] = None,
    lines: Annotated[
        list[int] | None, Option(help="Also try this number of cut lines per axis. Repeatable.")
    ] = None,
    evidence: Annotated[
        Path | None,
        Option(
            help="A run folder whose evidence is reused and extended. Default: reports/MODEL-DATA."
        ),
    ] = None,
    **shared: Any,
) -> None:
    """Choose the defence's thresholds.

    They certify the most objects within a given loss of precision.
    The result is written as a config file. Its other settings are copied from --config.
    """
    from certify import api
    from certify.cli.progress import progress_bars
    from certify.proof.threat import LOCATIONS
    from certify.report.terminal import say, show_table
    from certify.report.text import percent

    with progress_bars() as bar:
        tuned = api.tune(
            **shared,
            max_precision_loss=max_precision_loss,
            out=out,
            objective=objective,
            lines=lines or (),
            evidence=evidence,
            progress=bar("images"),
        )
    rows = (
        (name, choice.defense.lines, f"{choice.loss:.1f}", *map(percent, choice.recall))
        for name, choice in (("one threshold", tuned.single), ("tuned", tuned.best))
    )
    show_table("On the tuning images, one patch", ("", "lines", "points lost", *LOCATIONS), rows)
    defense = tuned.config.defense
    say(f"Thresholds: inner {defense.inner_threshold:g}, edge {defense.edge_threshold:g}")
    say(f"Rival penalty: {defense.rival_penalty:g}. Prune threshold: {defense.prune_threshold:g}.")
    say(f"Fine cuts: {defense.fine_cuts}.")
    if shared["rescorer"]:
        say(f"Rescorer weight: {defense.rescorer_weight:g}. Use the config with this rescorer.")
    say(f"Config: {out}. Plot: {out.with_suffix('.svg')}.")
    say("Next, run `certify run --config` with this file on images that were not used for tuning.")
