"""The `certify` command."""

import sys
import traceback
from typing import Annotated

import typer

from certify import __version__
from certify.cli import (
    art,
    attack,
    compare,
    data,
    demo,
    detect,
    doctor,
    explain,
    gate,
    guard,
    report,
    rescorer,
    run,
    tune,
    vectors,
    verify,
)

COULD_NOT_EVALUATE = 2

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    run.run,
    report.report,
    gate.gate,
    verify.verify,
    explain.explain,
    compare.compare,
    data.data,
    tune.tune,
    detect.detect,
    attack.attack,
    vectors.vectors,
    doctor.doctor,
):
    app.command()(command)
app.add_typer(rescorer.app, name="rescorer")
app.add_typer(guard.app, name="guard")
app.add_typer(art.app, name="art")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"patchcert {__version__}")
        raise typer.Exit


@app.callback()
def certify(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Prove which objects a detector cannot be made to miss by an adversarial patch."""


def main() -> None:
    """Run the command line. Any error exits with 2, since 1 means a failed check."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # some consoles are not Unicode
    try:
        app(prog_name="certify")
    except Exception as error:
        from certify.errors import InputError, ModelError
        from certify.report.terminal import say

        if isinstance(error, InputError | ModelError | OSError):
            say(f"error: {error}", "red", error=True)
        else:
            traceback.print_exc()  # a bug in patchcert
        sys.exit(COULD_NOT_EVALUATE)
