"""What a report claims and does not claim, in plain words."""

from certify.config import Config
from certify.evaluation.model import Certified, Claim, Data, Provenance
from certify.proof.threat import SharePatch, Threat


def state_claim(config: Config, data: Data, provenance: Provenance, anywhere: Certified) -> Claim:
    defense, threat = config.defense, config.threat
    images = (
        f"the first {data.images} of {data.available_images}"
        if data.images < data.available_images
        else str(data.images)
    )
    counted = ""
    if data.uncounted:
        kept = [name for name in data.class_mapping if name not in data.uncounted]
        shorter = len(kept) <= len(data.uncounted)
        counted = (
            f" ({', '.join(kept)} only)" if shorter else f" (all but {', '.join(data.uncounted)})"
        )
    pipeline = (
        "no masking" if defense.views == "none" else f"{defense.views} views, {defense.lines} lines"
    )
    if defense.views != "none" and (defense.depth or 1) < 1:
        pipeline += f", depth {defense.depth:g}"
    statement = (
        f"With {provenance.model} inside the defence ({pipeline}; {provenance.runtime}, "
        f"precision {provenance.precision}), "
        f"{anywhere.certified} of the {anywhere.total} labelled objects{counted} in {images} "
        f"image{'s' * (data.available_images > 1)} of {data.source} stay detected under "
        f"{_attack(threat)}, where detected means that {_detected(config)}."
    )
    not_claimed = [
        "Nothing about the plain detector. A certificate is about the defended detector, with "
        "this config and its output unfiltered.",
        "Nothing about other weights, runtime, device, precision or versions than those recorded.",
        "No box tighter than that IoU."
        if threat.min_iou
        else "No tight box: the box that covers an object may be much larger or smaller than it.",
        "Nothing about false boxes under attack: a patch can still add them.",
        "Nothing about a larger patch, more patches, or a change outside the patch, such as "
        "glare, or compression applied after the patch.",
        "Nothing about other images. The intervals carry over only to images drawn as these were.",
        "Not that an uncertified object can be hidden: only that there is no proof.",
        "No compliance with any standard. This report is evidence for a reviewer.",
    ]
    return Claim(statement=statement, not_claimed=not_claimed)


def _attack(threat: Threat) -> str:
    patch = threat.shape
    if isinstance(patch, SharePatch):
        whole = "the object's box" if patch.of_object else "the image's area"
        size = f"{str(patch).split()[0]} of {whole}, square"
    else:
        size = f"{patch.width} x {patch.height} pixels"
    if threat.patches == 2:
        return f"two patches (each {size}), whatever they hold and wherever they lie"
    return f"one patch ({size}), whatever it holds and wherever it lies"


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


def guard_promise(threat: Threat) -> str:
    if not threat.suits_guard:
        return (
            "The guard certifies nothing against two patches, or where min_coverage or min_iou "
            "is above 0; combined is masking alone."
        )
    return (
        "With the guard the promise is weaker: some output box, of any class, overlaps the "
        "object, or there is an alert. Alone is the guard without masking; combined means that "
        "every patch position is safe by one proof or the other."
    )
