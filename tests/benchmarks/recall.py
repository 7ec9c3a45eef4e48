"""The tuned defence against the published method, tuned to lose the precision that it loses.

python -m tests.benchmarks.tuned MODEL TUNE_DATA TEST_DATA... --evidence FOLDER
"""

import argparse
from pathlib import Path

import certify
from certify.report.text import percent, precision_cost
from detectors import load

LOCATIONS = ("far", "close", "over")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("tune", help="DATA or DATA@SPLIT")
    parser.add_argument("tests", nargs="+")
    parser.add_argument("--limit", type=int, default=150)
    parser.add_argument("--evidence", type=Path, required=True, help="kept, so that it resumes")
    given = parser.parse_args()
    detector = load(given.model)

    def source(text):
        data, _, split = text.partition("@")
        return {"data": data, "split": split or None, "limit": given.limit}

    def run(text, config):
        return certify.run(detector, **source(text), config=config, out=given.evidence)

    budget = precision_cost(run(given.tune, "objectseeker"))
    config = certify.tune(
        detector,
        **source(given.tune),
        max_precision_loss=budget,
        out=given.evidence / "tuned.yaml",
        evidence=given.evidence,
    ).config
    print(f"tuned to {budget:.1f} points: {config.defense}")
    for text in given.tests:
        published = run(text, "objectseeker")
        print(
            f"{text}: {published.data.objects} objects, plain precision "
            f"{percent(published.plain.precision)}"
        )
        for name, report in (
            ("objectseeker", published),
            ("default", run(text, None)),
            ("tuned", run(text, config)),
        ):
            ratios = {
                at: report.certified[at].recall / published.certified[at].recall for at in LOCATIONS
            }
            cells = [
                f"{at} {percent(report.certified[at].recall)} ({ratios[at]:.2f}x)"
                for at in LOCATIONS
            ]
            print(
                f"  {name}: precision {percent(report.defended.precision)}",
                *cells,
                sep=", ",
                flush=True,
            )


if __name__ == "__main__":
    main()
