"""XML, without entities or anything fetched."""

from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from certify.files import reading


def read_xml(path: Path, root_tag: str) -> Element:
    with reading(path):
        try:
            root: Element = ElementTree.fromstring(path.read_bytes())
        except DefusedXmlException as error:
            raise ValueError("XML entities are not allowed") from error
        except LookupError as error:
            raise ValueError(str(error)) from error
        if root.tag != root_tag:
            hint = "; for VOC, give the folder" if root.tag == "annotation" else ""
            raise ValueError(f"expected <{root_tag}> at the top, found <{root.tag}>{hint}")
        return root
