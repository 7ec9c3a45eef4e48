"""Error under each patch attack, for normal and patch-trained ResNet-20s. Repeat it to resume.

python -m tests.benchmarks.patch_training DATA OUT [--epochs N] [--limit N] [--only TRAINING]
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

VARIANTS = ("fixed", "random", "random-moves", "full-moves")


def art(*arguments):
    command = [sys.executable, "-m", "certify", "art", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def error(saved, *arguments):
    if not saved.exists():
        saved.write_text(art("evaluate", *arguments, "--json"))
    return f"{1 - json.loads(saved.read_text())['accuracy']:.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--epochs", default=16)
    parser.add_argument("--limit", default=200)
    parser.add_argument("--only", nargs="+", default=["normal", "random", "full-moves"])
    given = parser.parse_args()
    print("training", "clean", *VARIANTS, sep=" | ")
    for training in given.only:
        model = given.out / f"{training}.safetensors"
        if not model.exists():
            patches = ["--patch-training", training] * (training != "normal")
            art("train", "resnet20", given.data, "--epochs", given.epochs, *patches, "--out", model)
        errors = [error(given.out / f"{training}-clean.json", model, given.data)]
        for variant in VARIANTS:
            drawn = (
                "--map",
                given.out / f"{training}.png",
                "--map-images",
                20 * (variant == "fixed"),
            )
            attack = "--attack", "patch", "--variant", variant, "--limit", given.limit, *drawn
            errors.append(
                error(given.out / f"{training}-{variant}.json", model, given.data, *attack)
            )
        print(training, *errors, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
