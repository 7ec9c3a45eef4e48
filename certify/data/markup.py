"""Reading XML and JSON label files, which can be large. XML entities are refused."""

import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import XMLParser

from certify.files import reading


def read_xml(path: Path, root_tag: str) -> Element:
    """Read a small XML file, and raise InputError unless its root has this tag."""
    with reading(path):
        content = path.read_bytes()
        try:
            root = ElementTree.fromstring(content, _parser(content))
        except (DefusedXmlException, LookupError) as error:
            raise _explained(error) from error
        if root.tag != root_tag:
            raise ValueError(f"expected <{root_tag}> at the top, found <{root.tag}>")
        return root


def xml_elements(path: Path, *tags: str) -> Iterator[Element]:
    """Yield the elements that have these tags, and empty each afterwards to save memory."""
    with reading(path):
        content = path.read_bytes()
        try:
            for _, element in ElementTree.iterparse(io.BytesIO(content), ["end"], _parser(content)):
                if element.tag in tags:
                    yield element
                    element.clear()
        except (DefusedXmlException, LookupError) as error:
            raise _explained(error) from error


def read_compact_json(path: Path, compact: Callable[[dict[str, Any]], object]) -> Any:
    """Read a JSON file, passing each object through `compact` as it is parsed to save memory."""
    with reading(path):
        return json.loads(path.read_bytes(), object_hook=compact)


def _parser(content: bytes) -> "ElementTree.XMLParser | None":
    # defusedxml is several times slower, and only a document type can declare an entity.
    # Zero bytes mean UTF-16, in which this search would not see one.
    return XMLParser() if b"<!DOCTYPE" in content or b"\0" in content else None


def _explained(error: Exception) -> ValueError:
    is_entity = isinstance(error, DefusedXmlException)
    return ValueError("XML entities are not allowed" if is_entity else str(error))
