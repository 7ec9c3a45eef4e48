"""The revision of each adapter family, which is part of a detector's identity."""

from typing import Literal

Family = Literal["ultralytics", "export", "torchvision", "huggingface", "factory"]

# Raise a family's revision whenever a code change alters its boxes, even in the last digit. Stored
# evidence of that family is then computed again. tests/detectors/test_revisions.py checks this.
REVISIONS: dict[Family, int] = {
    "ultralytics": 1,
    "export": 2,
    "torchvision": 2,
    "huggingface": 1,
    "factory": 1,
}


def adapter_revision(family: Family) -> dict[str, str]:
    """Return the entry for `Identity.libraries` that states the family's revision.

    Revision 1 has no entry, because format 1 evidence has none and must keep its key.
    """
    revision = REVISIONS[family]
    return {f"{family} adapter": str(revision)} if revision > 1 else {}
