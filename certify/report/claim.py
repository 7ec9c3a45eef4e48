"""What a report claims and does not claim, in plain words."""

from certify.config import Config
from certify.proof.threat import SharePatch, parse_patch
from certify.report.model import Certified, Claim, Data, Provenance


def state_claim(config: Config, data: Data, provenance: Provenance, anywhere: Certified) -> Claim:
    defense, threat = config.defense, config.threat
    patch = parse_patch(threat.patch)
    size = (
        f"one square patch of {patch} of the image's area"
        if isinstance(patch, SharePatch)
        else f"one patch of {patch.width} x {patch.height} pixels"
    )
    box = "of the object's class" if defense.match_class else "of any class"
    covers = (
        f"covers more than {threat.min_coverage * 100:g}% of it"
        if threat.min_coverage
        else "overlaps it"
    )
    images = (
        f"the first {data.images} of {data.available_images}"
        if data.images < data.available_images
        else str(data.images)
    )
    counted = (
        f" ({', '.join(name for name, to in data.class_mapping.items() if to)} only)"
        if data.classes
        else ""
    )
    pipeline = (
        "no masking" if defense.views == "none" else f"{defense.views} views, {defense.lines} lines"
    )
    statement = (
        f"With {provenance.model} inside the defence ({pipeline}; {provenance.runtime}, "
        f"precision {provenance.precision}), "
        f"{anywhere.certified} of the {anywhere.total} labelled objects{counted} in {images} "
        f"image{'s' * (data.available_images > 1)} of {data.source} stay detected under "
        f"{size}, whatever it holds and wherever "
        f"it lies, where detected means that an output box {box} {covers}."
    )
    not_claimed = [
        "Nothing about the plain detector. A certificate is about the defended detector, with "
        "this config and its output unfiltered.",
        "Nothing about another runtime, device, precision or set of weights than those recorded.",
        "No tight box: the box that covers an object may be much larger or smaller than it.",
        "Nothing about false boxes under attack: a patch can still add them.",
        "Nothing about a larger patch, several patches, or a change outside the patch, such as "
        "glare, or compression applied after the patch.",
        "Nothing about other images. The intervals carry over only to images drawn as these were.",
        "Not that an uncertified object can be hidden: only that there is no proof.",
        "No compliance with any standard. This report is evidence for a reviewer.",
    ]
    return Claim(statement=statement, not_claimed=not_claimed)


def guard_promise(config: Config) -> str:
    if config.threat.min_coverage:
        return (
            "The guard certifies nothing where min_coverage is above 0; combined is masking alone."
        )
    return (
        "With the guard the promise is weaker: some output box, of any class, overlaps the "
        "object, or there is an alert. Alone is the guard without masking; combined means that "
        "every patch position is safe by one proof or the other."
    )
