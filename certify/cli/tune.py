from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from certify.cli import options


def tune(
    model: options.Model,
    data: options.Data,
    max_precision_loss: Annotated[
        float, Option(metavar="POINTS", help="The clean precision that the defence may cost.")
    ],
    out: Annotated[
        Path, Option(help="The config to write. A plot of the trade-off goes beside it.")
    ],
    split: options.Split = None,
    images: options.Images = None,
    config: Annotated[str | None, Option(help="The config whose other settings are kept.")] = None,
    objective: Annotated[
        Literal["far", "close", "over", "anywhere"] | None,
        Option(help="Favour this location, at the others' cost."),
    ] = None,
    lines: Annotated[
        list[int] | None, Option(help="Also try this many lines. Can be repeated.")
    ] = None,
    patch: options.Patch = None,
    classes: options.Classes = None,
    limit: options.Limit = None,
    precision: options.Precision = "fp32",
    device: options.Device = None,
    evidence: Annotated[
        Path | None,
        Option(help="A run's folder, whose evidence is used and added to. Default: as for `run`."),
    ] = None,
) -> None:
    """Choose the thresholds that certify most within a loss of precision; write a config."""
    from certify import api
    from certify.cli.progress import progress_bars
    from certify.proof.threat import LOCATIONS
    from certify.report.terminal import say, show_table
    from certify.report.text import percent

    with progress_bars() as bar:
        tuned = api.tune(
            model,
            data,
            max_precision_loss=max_precision_loss,
            out=out,
            split=split,
            images=images,
            config=config,
            objective=objective,
            lines=lines or (),
            patch=patch,
            classes=classes,
            limit=limit,
            precision=precision,
            device=device,
            evidence=evidence,
            progress=bar("images"),
        )
    rows = (
        (name, choice.lines, f"{choice.loss:.1f}", *map(percent, choice.recall))
        for name, choice in (("one threshold", tuned.single), ("tuned", tuned.best))
    )
    show_table("On the tuning images, one patch", ("", "lines", "precision lost", *LOCATIONS), rows)
    defense = tuned.config.defense
    say(f"Thresholds: inner {defense.inner_threshold:g}, edge {defense.edge_threshold:g}")
    say(f"Rival penalty: {defense.rival_penalty:g}")
    say(f"Config: {out}. Plot: {out.with_suffix('.svg')}. Certify with it on other images.")
