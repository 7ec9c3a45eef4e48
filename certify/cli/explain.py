"""`certify explain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from certify.cli import options


def explain(
    run: options.Run,
    image: Annotated[
        str, Argument(metavar="IMAGE", help="The image's name in the report, or its path.")
    ],
    out: Annotated[
        Path | None, Option(help="The PNG or JPEG file to write. Default: explain-IMAGE.png.")
    ] = None,
    objects: Annotated[
        list[int] | None,
        Option("--object", min=1, help="Explain only the object with this number. Repeatable."),
    ] = None,
    with_images: Annotated[
        bool | None,
        Option(
            "--with-images/--no-images",
            help="Whether to draw on the image or on a blank frame. Default: as the run's report.",
        ),
    ] = None,
) -> None:
    """Show why each object of one image is certified or not."""
    from certify.report.terminal import say
    from certify.review import explain_text
    from certify.review.explain import explain as explain_image
    from certify.review.explain_picture import save_explanation

    explanation = explain_image(run, image, objects or ())
    notes = save_explanation(explanation, out, with_images)
    say(explain_text.summary(explanation))
    for explained in explanation.objects:
        say("")
        say(explain_text.heading(explained), "bold")
        for line in explain_text.details(explained):
            say(f"  {line}")
    for line in ("", *notes):
        say(line)
