import pytest

from certify import InputError
from certify.data.formats import read_dataset
from tests.support.labelled import (
    CAT,
    VOC_BOX,
    cvat,
    labels_of,
    plain,
    voc,
    voc_xml,
    write,
    write_image,
)

PART = f"<part><name>head</name>{VOC_BOX.replace('>11<', '>1<')}</part>"


@pytest.mark.parametrize(
    "xml",
    [
        voc_xml().replace(">11<", "> 11.0 <"),
        voc_xml(head="<size><width>0</width><height>0</height></size>"),
        voc_xml(f"<object>{PART}<name>cat</name>{VOC_BOX}</object>"),
        voc_xml(head="<filename>old name.png</filename>"),
    ],
)
def test_voc_quirks(xml, tmp_path):
    assert labels_of(voc(tmp_path, xml)[0]) == [CAT]


def test_a_loose_folder(tmp_path):
    write_image(tmp_path / "photo.v2.JPG", format="JPEG")
    write_image(tmp_path / "unlabelled.png")
    hard = f"<object><name>cat</name><difficult>1</difficult>{VOC_BOX}</object>"
    write(
        tmp_path / "x.xml",
        voc_xml(hard + hard.replace(">1<", ">0<"), "<filename>photo.v2</filename>"),
    )
    samples = read_dataset(tmp_path).samples
    assert [(plain(s), s.labels_missing) for s in samples] == [
        ([CAT._replace(kind="difficult"), CAT], False),
        ([], True),
    ]


def test_a_devkit_folder(tmp_path):
    voc(tmp_path / "VOCdevkit/VOC2007")
    assert labels_of(tmp_path) == [CAT]


def test_entities_are_refused(tmp_path):
    xml = '<!DOCTYPE a [<!ENTITY b "cat"><!ENTITY c "&b;&b;">]>' + voc_xml().replace("cat", "&c;")
    with pytest.raises(InputError, match=r"a\.xml: XML entities"):
        read_dataset(voc(tmp_path, xml)[0])


@pytest.mark.parametrize(
    "shape",
    [
        '<polygon label="cat" points="10,10;30,20;15,40"/>',
        '<ellipse label="cat" cx="20" cy="25" rx="10" ry="15"/>',
        '<mask label="cat" left="10" top="10" width="20" height="30"/>',
        '<box label="cat" xtl="5" ytl="15" xbr="35" ybr="35" rotation="90"/>',
    ],
)
def test_cvat_shapes(shape, tmp_path):
    dataset = read_dataset(cvat(tmp_path, shape + '<polyline label="kerb"/>')[0])
    assert [label.box for label in dataset.samples[0].labels] == [pytest.approx(CAT.box)]
    assert "'polyline' left out" in dataset.notes[0]


def test_a_folder_with_two_kinds_of_label_is_refused(tmp_path):
    for name in ("a.jpg", "b.jpg"):
        write_image(tmp_path / name)
    write(tmp_path / "a.xml", voc_xml())
    write(tmp_path / "b.txt", "0 .5 .5 .2 .2")
    with pytest.raises(InputError, match=r"b\.jpg: it has YOLO labels"):
        read_dataset(tmp_path)


def test_voc_attributes(tmp_path):
    own = "<attributes><attribute><name>colour</name><value>red</value></attribute></attributes>"
    flags = "<pose>Left</pose><truncated>1</truncated>"
    data, _ = voc(
        tmp_path, voc_xml(f"<object><name>cat</name>{flags}{PART}{VOC_BOX}{own}</object>")
    )
    (label,) = read_dataset(data).samples[0].labels
    assert label.attributes == {"pose": "Left", "truncated": 1, "colour": "red"}


def test_cvat_attributes_and_tags(tmp_path):
    shapes = (
        '<box label="cat" occluded="1" xtl="10" ytl="10" xbr="30" ybr="40">'
        '<attribute name="height">tall</attribute></box><tag label="night"/></image>'
        '<image name="b.jpg">'
    )
    write_image(tmp_path / "images/b.jpg")
    first, second = read_dataset(cvat(tmp_path, shapes)[0]).samples
    assert first.labels[0].attributes == {"occluded": 1, "object_height": "tall"}
    assert (first.attributes, second.attributes) == ({"night": True}, {"night": False})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_entities_are_refused_in_cvat_files(encoding, tmp_path):
    xml = '<!DOCTYPE a [<!ENTITY b "cat">]><annotations>&b;</annotations>'
    with pytest.raises(InputError, match="XML entities"):
        read_dataset(write(tmp_path / "annotations.xml", xml.encode(encoding)))
