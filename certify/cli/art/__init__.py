"""`certify art`: one thin file per command."""

from typer import Typer

from certify.cli.art import certify, classify, demo, evaluate, mimic, study, train, vandalize

app = Typer(no_args_is_help=True, help="Train, attack and defend image classifiers.")
app.command()(demo.demo)
app.add_typer(train.app, name="train")
for command in (
    classify.classify,
    evaluate.evaluate,
    study.study,
    certify.certify,
    vandalize.vandalize,
    mimic.mimic,
):
    app.command()(command)
