"""How a result names the model and the images that it is about."""

from collections.abc import Iterable

from pydantic import BaseModel

from certify.evidence.record import digest


class Identity(BaseModel):
    """A model file or a set of images.

    Attributes:
        name: The name of the file or folder, without its parent folders.
        sha256: The hash of its content.
    """

    name: str
    sha256: str


def images_identity(name: str, classes: Iterable[str], hashes: Iterable[str]) -> Identity:
    """Identify labelled images. Their order and their file names make no difference.

    Args:
        name: The name of the folder that holds the class folders.
        classes: The class folder of each image.
        hashes: The SHA-256 of each image's file.

    Returns:
        The name, and one hash of all the classes and files.
    """
    return Identity(name=name, sha256=digest(sorted(zip(classes, hashes, strict=True))))
