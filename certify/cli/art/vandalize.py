"""`certify art vandalize`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from certify.cli import options
from certify.cli.art import options as art


def vandalize(
    image: Annotated[
        Path | None,
        Argument(metavar="[IMAGE]", help="The image to draw on. Omit it for a blank canvas."),
    ] = None,
    mode: Annotated[
        Literal["overlay", "painterly", "blank"] | None,
        Option(
            help="Draw over the image, or repaint it. Default: overlay, or blank with no image."
        ),
    ] = None,
    target: Annotated[str, Option(help="The class that the model should predict.")] = "banana",
    model: Annotated[
        Path | None,
        Option(help="A CNN from `certify art train`. Default: ImageNet's Inception-V3."),
    ] = None,
    strokes: Annotated[
        int | None,
        Option(
            min=1,
            max=2000,
            help="A fixed number of strokes. Default: add more until the attack works.",
        ),
    ] = None,
    steps: Annotated[int, Option(min=1, help="The largest number of attack steps.")] = 1000,
    out: art.Png = Path("reports/vandalized.png"),
    seed: options.Seed = 0,
    device: options.Device = None,
) -> None:
    """Draw strokes until a model predicts the target class. Exits with 1 on failure.

    The result is saved as a PNG, an SVG and an animated GIF.
    """
    from certify.art.attacks import vandalism
    from certify.art.cnn import imagenet_inception, with_gradients
    from certify.art.model_file import load_model
    from certify.art.task import find_class
    from certify.cli.art.image_output import check_image_output, judge
    from certify.cli.progress import progress_bars
    from certify.data.images import ImageFile
    from certify.errors import InputError
    from certify.report.terminal import say

    mode = mode or ("overlay" if image else "blank")
    if (mode == "blank") != (image is None):
        raise InputError(f"--mode {mode} " + ("takes no image" if image else "needs an image"))
    check_image_output(out, image, (".png", ".svg", ".gif"))
    pixels = ImageFile.read(image).decode() if image else None
    network = with_gradients(load_model(model, device)) if model else imagenet_inception(device)
    label = find_class(target, network.description.task.classes, "--target")
    original = None if pixels is None else network.description.framing(pixels)
    with progress_bars() as stages:
        drawing = vandalism.vandalize(
            network, label, mode, original, strokes=strokes, steps=steps, seed=seed, stages=stages
        )
    drawing.save(out)
    say(f"{len(drawing.strokes)} strokes, {drawing.attack_steps} steps.")
    judge(network, out, label)
