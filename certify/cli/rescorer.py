"""`certify rescorer train`."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from certify.cli import options

app = Typer(no_args_is_help=True, help="Train a rescorer, which lets the defence certify more.")


@app.command()
def train(
    model: options.Model,
    data: options.Data,
    out: Annotated[Path, Option(help="The file to write, such as rescorer.safetensors.")],
    split: options.TrainingSplit = None,
    images: options.Images = None,
    config: options.Config = None,
    classes: Annotated[
        list[str] | None, Option(help="Learn only these classes, for example car,person.")
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, help="Use only N images of the dataset, drawn at random.")
    ] = None,
    detector_images: Annotated[
        int,
        Option(
            min=1,
            help="Run the detector on this many of the images. The others only supply objects "
            "of rare classes.",
        ),
    ] = 300,
    backbone: Annotated[
        str, Option(help="A DINOv2 model: a Hugging Face repository or a local folder.")
    ] = "facebook/dinov2-small",
    seed: options.Seed = 0,
    precision: options.Precision = "fp32",
    device: options.Device = None,
) -> None:
    """Train a second network to judge the detector's boxes. Repeat the command to resume."""
    from certify.cli.progress import progress_bars
    from certify.config import load_config
    from certify.data.formats import read_dataset
    from certify.overwriting import FileType, check_output
    from certify.report.terminal import say
    from certify.training.rescorer.training import MIN_OBJECTS, train_rescorer
    from detectors import as_detector

    check_output(out, FileType.RESCORER, model, data, config)
    settings, dataset = load_config(config), read_dataset(data, split, images, for_training=True)
    say(f"Training on {dataset.source}" + (f", split {dataset.split}." if dataset.split else "."))
    detector = as_detector(model, precision, device, settings.detector)
    with progress_bars() as stages:
        info = train_rescorer(
            detector,
            dataset,
            out,
            settings,
            backbone=backbone,
            detector_images=detector_images,
            classes=classes,
            limit=limit,
            seed=seed,
            device=device,
            stages=stages,
        )
    say(
        f"Classes learnt: {len(info.objects)}, from {len(info.seen_images)} images. Boxes of other "
        f"classes, or of classes with under {MIN_OBJECTS} objects, keep the detector's score."
    )
    say(f"Rescorer: {out}. Next, run `certify tune --rescorer` with it on other images.")
