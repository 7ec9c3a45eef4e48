"""`certify art mimic`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from certify.cli import options
from certify.cli.art import options as art


def mimic(
    model: art.Model,
    target: Annotated[str, Option(help="The class that the model should predict.")],
    like: Annotated[Path | None, Option(help="Also make the result look like this image.")] = None,
    closeness: Annotated[float, Option(min=0, help="The weight of --like in the loss.")] = 100,
    steps: Annotated[int, Option(min=1, help="The largest number of optimisation steps.")] = 300,
    out: art.Png = Path("reports/mimic.png"),
    seed: options.Seed = 0,
    device: options.Device = None,
) -> None:
    """Turn noise into an image that a CNN assigns to the target class. Exits with 1 on failure."""
    from certify.art.attacks import mimicry
    from certify.art.cnn import with_gradients
    from certify.art.model_file import load_model
    from certify.art.pixels import to_pixels
    from certify.art.task import find_class
    from certify.cli.art.image_output import check_image_output, judge
    from certify.cli.progress import progress_bars
    from certify.data.drawing import save_image

    check_image_output(out, like, (".png",))
    network = with_gradients(load_model(model, device))
    label = find_class(target, network.description.task.classes, "--target")
    original = network.description.framing.read(like) if like else None
    with progress_bars() as bar:
        image = mimicry.mimic(network, label, original, closeness, steps, seed, bar("steps"))
    save_image(to_pixels(image), out)
    judge(network, out, label)
