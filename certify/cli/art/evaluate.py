"""`certify art evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from certify.cli import options
from certify.cli.art import options as art


def evaluate(
    model: art.Model,
    data: art.Data,
    split: options.Split = None,
    attack: Annotated[
        Literal["fgsm", "pgd", "noise", "query", "patch"] | None,
        Option(
            help="The attack to run. `query` needs no gradients, so it also works on "
            "Brain Programming."
        ),
    ] = None,
    epsilon: Annotated[
        int | None,
        Option(min=0, max=255, help="The largest change of a pixel, out of 255. Default: 8."),
    ] = None,
    source: Annotated[
        Path | None, Option(help="Attack this model instead, and test the result on MODEL.")
    ] = None,
    steps: Annotated[
        int | None,
        Option(min=1, help="Attack steps. Default: 10 for pgd, 200 for query, 100 for patch."),
    ] = None,
    variant: Annotated[
        Literal["fixed", "random", "random-moves", "full-moves"] | None,
        Option(help="How the patch is positioned. Default: full-moves."),
    ] = None,
    restarts: Annotated[
        int | None, Option(min=1, help="Patch attempts per image. Default: 3.")
    ] = None,
    step_size: Annotated[
        float | None,
        Option(
            min=0.004,
            max=1,
            help="The change of a patch pixel per step, from 0 to 1. Default: 0.05.",
        ),
    ] = None,
    map_file: Annotated[
        Path | None,
        Option(
            "--map",
            help="The .png or .svg file for a map of where the patch succeeds. "
            "Default: reports/patch-map-MODEL.png.",
        ),
    ] = None,
    map_images: Annotated[
        int | None,
        Option(
            min=0,
            help="The number of images for the map, or 0 for no map. Default: 16, or 4 "
            "for models larger than 64 px.",
        ),
    ] = None,
    limit: art.Limit = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    device: options.Device = None,
) -> None:
    """Measure balanced accuracy, on clean images or under an attack."""
    from certify.art import evaluation
    from certify.art.folders import VALIDATION, read_collection
    from certify.art.model_file import load_model
    from certify.cli.progress import progress_bars
    from certify.errors import InputError
    from certify.overwriting import FileType, check_output, check_outside
    from certify.report.terminal import say, show_table
    from certify.report.text import percent

    given = {
        "epsilon": epsilon,
        "steps": steps,
        "variant": variant,
        "restarts": restarts,
        "step_size": step_size,
    }
    if attack is None and (source or any(value is not None for value in given.values())):
        raise InputError("an attack's options need --attack")
    if map_file and (attack != "patch" or map_file.suffix not in (".png", ".svg")):
        raise InputError("--map must be a .png or .svg file, and needs --attack patch")
    draws_map = attack == "patch" and map_images != 0
    map_file = map_file or Path("reports", f"patch-map-{(source or model).stem}.png")
    if draws_map:
        check_outside(map_file, data)
        check_output(map_file, FileType.of_image(map_file.suffix))
    chosen = evaluation.Attack.named(attack, **given) if attack else None
    collection, classifier = read_collection(data, split, VALIDATION), load_model(model, device)
    attacked = load_model(source, device) if source else classifier
    with progress_bars() as bar:
        result = evaluation.evaluate(
            classifier, collection, chosen, attacked, limit=limit, seed=seed, progress=bar("images")
        )
        if chosen and draws_map:
            from certify.art.success_map import draw_success_map

            count = map_images or min(16 if attacked.description.side <= 64 else 4, limit or 16)
            draw_success_map(
                attacked,
                collection,
                chosen.patch,
                map_file,
                count,
                seed,
                bar("batches for the map"),
            )
            say(f"Map: {map_file}", error=True)
    if as_json:
        print(result.model_dump_json(indent=1))
        return
    rows = (
        (
            name,
            each.images,
            *(percent(right / each.images) for right in (each.clean_right, each.right)),
        )
        for name, each in result.classes.items()
    )
    columns = 4 if attack else 3
    show_table(
        str(collection.folder),
        ("class", "images", "right", "under attack")[:columns],
        (row[:columns] for row in rows),
    )
    known = len(classifier.description.task.classes)
    say(
        f"Balanced accuracy: {percent(result.clean_accuracy)} on {result.images} images, "
        f"from {len(result.classes)} of {known} classes."
    )
    if result.attack:
        settings = ", ".join(
            f"{key} {value}" for key, value in result.attack.items() if key != "name"
        )
        say(
            f"Under {attack} ({settings}): {percent(result.accuracy)}. A "
            "stronger attack may lower this further."
        )
