"""The CPU time of `certify art certify`, with shared feature maps and with whole PyTorch passes.

python -m tests.benchmarks.art_certify MODEL DATA [--patch SIZE] [--limit N]
"""

import argparse
import time
from functools import partial
from pathlib import Path

from certify.art.folders import VALIDATION, read_collection
from certify.art.masking import certification
from certify.art.masking.compiled import Oracles
from certify.art.masking.masked import Masked, read_patch
from certify.art.model_file import load_model
from certify.art.sample import draw_sample


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--patch", type=read_patch, default="2%")
    parser.add_argument("--limit", type=int, default=15)
    given = parser.parse_args()
    model, collection = load_model(given.model), read_collection(given.data, None, VALIDATION)
    sample, results = draw_sample(collection, model.description.task, given.limit), []
    start = time.process_time()
    shared = certification.fastest_oracles(model, given.patch, 6)
    print(f"compiling: {time.process_time() - start:.1f} CPU seconds")
    whole = Oracles(partial(Masked, model, patch=given.patch, masks_per_axis=6))
    for name, oracles in (("shared", shared), ("whole passes", whole)):
        certification.fastest_oracles = lambda *_, oracles=oracles: oracles
        start = time.process_time()
        results.append(certification.certify_sample(model, sample, given.patch, 6))
        seconds = (time.process_time() - start) / len(sample.paths)
        print(f"{name}: {seconds:.2f} CPU seconds per image", flush=True)
    print("same verdicts:", results[0] == results[1], results[0].patchcleanser)


if __name__ == "__main__":
    main()
