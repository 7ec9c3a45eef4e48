"""What a report claims and does not claim, in plain words."""

import re

from certify.config import Config
from certify.evaluation.model import Certified, Claim, Data, Provenance
from certify.evaluation.percentages import percent
from certify.proof.threat import SharePatch, Threat

# Stored reports are checked by these phrases. Keep them when you reword the sentences around them.
_FACT = re.compile(
    r"\d+ of (?:\d+|these images)|\d+ (?:lines|images?)\b|depth [\d.]*\d"
    r"|\b(?:one patch|two patches)|[\d.]+% of (?:image|object)'s|\d+ x \d+ pixels"
    r"|any class|or group \([^)]*\)|IoU above [\d.]*\d|more than [\d.]+%|certifies nothing"
    r"|\(all but [^)]*\)|\([^()]* only\)|“[^”]*”"
)
_NUMBER = re.compile(r"\d+(?:\.\d+)?%?")


def misstated_facts(stated: str, derived: str) -> list[str]:
    """Compare two wordings of a claim, which may come from different releases.

    Returns:
        The facts that only one of them states, and the numbers that only `stated` contains.
    """
    facts = [set(_FACT.findall(text.replace(" of the ", " of "))) for text in (stated, derived)]
    numbers = set(_NUMBER.findall(stated)) - set(_NUMBER.findall(derived))
    return sorted(facts[0] ^ facts[1] | numbers)


def state_claim(config: Config, data: Data, provenance: Provenance, anywhere: Certified) -> Claim:
    """Put a run's result into words: first the result, then the conditions under which it holds."""
    threat = config.threat
    attack = (
        "two patches, wherever they are placed and whatever they show"
        if threat.patches == 2
        else "one patch, wherever it is placed and whatever it shows"
    )
    split = f" (split {data.split})" if data.split else ""
    sentences = [
        f"{percent(anywhere.recall)} of the labelled objects ({anywhere.certified} of "
        f"{anywhere.total}) in {_images(data)} of {data.source}{split} are proved to stay "
        f"detected under {attack}.",
        f"This holds for {provenance.model} inside the defence, not for that model on its own.",
        f"{'Each' if threat.patches == 2 else 'The'} patch is {_patch(threat)}.",
        f"An object counts as detected if {_detected(config)}.",
        *_counted(data, config.scope),
    ]
    return Claim(
        statement=" ".join(sentences),
        conditions=[
            f"The detector is {provenance.model} inside the defence ({_defence(config)}), and its "
            "output is not filtered afterwards.",
            *_rescorer(provenance),
            f"The runtime is {provenance.runtime}, with the number format {provenance.precision}.",
            "The proof applies to a rotated patch, or a patch of another shape, only if it fits "
            "inside the upright patch.",
        ],
        not_claimed=_not_claimed(threat),
    )


def guard_promise(threat: Threat) -> str:
    """Say what a certificate that relies on the guard promises."""
    if not threat.suits_guard:
        return (
            "The guard certifies nothing against two patches, or if min_coverage or min_iou "
            "is above 0. The combined figures are therefore those of masking alone."
        )
    return (
        "With the guard, the promise is weaker: an output box of any class overlaps the object, "
        "or the guard raises an alert. Guard alone is the result without masking. Combined means "
        "that every patch position is safe by one proof or the other."
    )


def _not_claimed(threat: Threat) -> list[str]:
    return [
        "The result does not apply to the undefended detector.",
        "It does not apply to other weights, or to another config, runtime, device, precision or "
        "library version.",
        "It does not promise a box that is tighter than the stated IoU."
        if threat.min_iou
        else "It does not promise a tight box. The box may be far larger or smaller than the "
        "object.",
        "It does not promise a separate box for each object. One box may serve several objects.",
        "It says nothing about false boxes under attack. A patch can still add them.",
        "It says nothing about time under attack. A patch that adds boxes can slow a frame down.",
        "It does not cover a larger patch, more patches, or changes outside the patch, such as "
        "glare or compression that is applied after the patch.",
        "It is a proof for these images. The intervals estimate the result for similar images, "
        "and cannot allow for kinds of image that the sample lacks.",
        "An object without a certificate is not necessarily easy to hide. There is just no proof.",
        "The report does not show compliance with any standard. It is evidence for a reviewer.",
    ]


def _counted(data: Data, scope: list[str]) -> list[str]:
    sentences = []
    if scope:
        selectors = " and ".join(f"“{selector}”" for selector in scope)
        sentences.append(f"Only objects that satisfy {selectors} are counted.")
    if data.uncounted:
        kept = [name for name in data.class_mapping if name not in data.uncounted]
        shorter = len(kept) <= len(data.uncounted)
        which = f"{', '.join(kept)} only" if shorter else f"all but {', '.join(data.uncounted)}"
        sentences.append(f"Not every class is counted ({which}).")
    if data.remapped:
        pairs = ", ".join(f"{name} as {target}" for name, target in data.remapped.items())
        sentences.append(f"The class map changes what must be detected: it counts {pairs}.")
    return sentences


def _images(data: Data) -> str:
    if data.images < data.available_images:
        return f"the first {data.images} of {data.available_images} images"
    return f"{data.images} image{'s' * (data.images > 1)}"


def _defence(config: Config) -> str:
    defense = config.defense
    if defense.views == "none":
        return "no masking"
    depth = f", depth {defense.depth:g}" if (defense.depth or 1) < 1 else ""
    fine = {"never": "", "wide": ", fine cuts on wide frames", "always": ", fine cuts"}[
        defense.fine_cuts
    ]
    return f"{defense.views} views, {defense.lines} lines{fine}{depth}"


def _rescorer(provenance: Provenance) -> list[str]:
    used = provenance.rescorer
    return [f"The defence includes the rescorer {used.source}."] if used else []


def _patch(threat: Threat) -> str:
    patch = threat.shape
    if not isinstance(patch, SharePatch):
        return f"an upright rectangle of {patch.width} x {patch.height} pixels"
    whole = "the object's box" if patch.of_object else "the image's area"
    return f"an upright square that covers {str(patch).split()[0]} of {whole}"


def _detected(config: Config) -> str:
    defense, threat = config.defense, config.threat
    kind = "the object's class" if defense.match_class else "any class"
    if groups := [f"{group}: {', '.join(names)}" for group, names in defense.class_groups.items()]:
        kind += f" or group ({'; '.join(groups)})"
    finds = "overlaps it"
    if threat.min_iou:
        finds = f"has an IoU above {threat.min_iou:g} with it"
    elif threat.min_coverage:
        finds = f"covers more than {threat.min_coverage * 100:g}% of it"
    return f"an output box of {kind} {finds}"
