"""`certify guard`."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from certify.cli import options

app = Typer(
    no_args_is_help=True,
    help="Train an objectness guard, which raises an alert for hidden objects.",
)


@app.command()
def train(
    data: options.Data,
    out: Annotated[Path, Option(help="The file to write, such as guard.safetensors.")],
    split: options.TrainingSplit = None,
    images: options.Images = None,
    model: Annotated[
        str | None,
        Option(help="Set the alert threshold using this detector's boxes, not the true boxes."),
    ] = None,
    max_false_alerts: Annotated[
        str, Option(help="The largest share of clean images that may raise an alert.")
    ] = "5%",
    config: options.Config = None,
    weights: Annotated[
        Path | None, Option(help="Start from these ResNet-18 or BagNet-33 weights.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Use only N images, chosen at random.")] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
) -> None:
    """Train the objectness network and set its alert threshold. Repeat the command to resume."""
    from certify.cli.progress import progress_bars
    from certify.config import load_config, parse_rate
    from certify.data.formats import read_dataset
    from certify.errors import InputError
    from certify.report.terminal import say
    from certify.report.text import percent
    from certify.training.guard.calibration import upper_bound
    from certify.training.guard.training import train_guard
    from detectors import as_detector

    if not 0 < (most := parse_rate(max_false_alerts, "--max-false-alerts")) < 1:
        raise InputError("--max-false-alerts must be between 0% and 100%")
    settings, dataset = load_config(config), read_dataset(data, split, images, for_training=True)
    say(f"Training on {dataset.source}" + (f", split {dataset.split}." if dataset.split else "."))
    detector = as_detector(model, device=device, settings=settings.detector) if model else None
    with progress_bars() as stages:
        info = train_guard(
            dataset,
            out,
            settings,
            detector=detector,
            max_false_alerts=most,
            weights=weights,
            limit=limit,
            seed=seed,
            device=device,
            stages=stages,
        )
    say(
        f"Alert threshold: {info.rule.threshold:.4f}. With boxes from {info.explained_by}, "
        f"{info.false_alerts} of {info.held_out} held-out images raised a false alert. The 95% "
        f"upper bound on that rate is {percent(upper_bound(info.false_alerts, info.held_out))}."
    )
    say(f"Guard: {out}")
