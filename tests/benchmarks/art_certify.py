"""The CPU time of `certify art certify`, with the compiled network and with the original one.

python -m tests.benchmarks.art_certify MODEL DATA [--patch SIZE] [--limit N]
"""

import argparse
import time
from pathlib import Path

from certify.art.folders import VALIDATION, read_collection
from certify.art.masking import certification
from certify.art.masking.masked import read_patch
from certify.art.model_file import load_model
from certify.art.sample import draw_sample


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--patch", default="2%")
    parser.add_argument("--limit", type=int, default=15)
    given = parser.parse_args()
    model, collection = load_model(given.model), read_collection(given.data, None, VALIDATION)
    sample, results = draw_sample(collection, model.description.task, given.limit), []
    start = time.process_time()
    compiled = certification.fastest_scorer(model)
    print(f"compiling: {time.process_time() - start:.1f} CPU seconds")
    for name, scorer in (("compiled", compiled), ("original", model)):
        certification.fastest_scorer = lambda _, scorer=scorer: scorer
        start = time.process_time()
        results.append(certification.certify_sample(model, sample, read_patch(given.patch), 6))
        seconds = (time.process_time() - start) / len(sample.paths)
        print(f"{name}: {seconds:.2f} CPU seconds per image", flush=True)
    print("same verdicts:", results[0] == results[1], results[0].patchcleanser)


if __name__ == "__main__":
    main()
