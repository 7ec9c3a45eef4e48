from pathlib import Path
from typing import Annotated

from typer import Option

from certify.cli import options
from certify.cli.art import options as art


def mimic(
    model: art.Model,
    target: Annotated[str, Option(help="The class that the model is to see.")],
    like: Annotated[Path | None, Option(help="Also come to look like this picture.")] = None,
    closeness: Annotated[float, Option(min=0, help="The weight of --like in the loss.")] = 100,
    steps: Annotated[int, Option(min=1)] = 300,
    out: art.Picture = Path("reports/mimic.png"),
    seed: options.Seed = 0,
    device: options.Device = None,
) -> None:
    """Turn noise into an image that a CNN takes for the target class. Exit 1 if it does not."""
    from certify.art.attacks import mimicry
    from certify.art.cnn import with_gradients
    from certify.art.model_file import load_model
    from certify.art.pixels import read_image, to_pixels
    from certify.art.task import find_class
    from certify.cli.art.pictures import check_picture, judge
    from certify.cli.progress import progress_bars
    from certify.data.drawing import save_picture

    check_picture(out, like, (".png",))
    network = with_gradients(load_model(model, device))
    label = find_class(target, network.description.task.classes, "--target")
    picture = read_image(like, network.description.side) if like else None
    with progress_bars() as bar:
        image = mimicry.mimic(network, label, picture, closeness, steps, seed, bar("steps"))
    save_picture(to_pixels(image), out)
    judge(network, out, label)
