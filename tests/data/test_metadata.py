import pytest

from certify import InputError
from certify.data.dataset import Dataset, Sample
from certify.data.metadata import with_metadata
from tests.support.labelled import write


def described(tmp_path, text, names=("a.jpg", "b.jpg")):
    samples = [Sample(n, f"/set/val/{n}", 9, 9, [], attributes={"site": "old"}) for n in names]
    dataset = Dataset("test", "set", None, [], samples, [])
    return with_metadata(dataset, write(tmp_path / "images.csv", text))


@pytest.mark.parametrize(
    "text",
    [
        "file_name,clip,site,speed\na.jpg,007,north,1.5\nb.jpg,,,2\n",
        "\ufeffFile Name;Clip;site;speed;;\r\na.jpg;007;north;1,5;;\r\n;;;;;\r\nb.jpg;;;2,0;;\r\n",
        'Drive log,,\n\nsite, "file_name", speed, clip\nnorth, "A.JPG", 1.50, 007\n,b,2',
        "sep=\t\nfile_name\tclip\tsite\tspeed\nC:\\x\\val\\a.jpg\t007\tnorth\t1.5\n./b.jpg\t\t\t2",
        "file_name,clip,site,speed\ntrain/a.jpg,1,x,0\nval/a.jpg,007,north,1.5\nb.jpg,,,2\nb.jpg,,,2",
    ],
)
def test_files_as_spreadsheets_save_them(text, tmp_path):
    assert [(s.clip, s.attributes) for s in described(tmp_path, text).samples] == [
        ("007", {"site": "north", "speed": 1.5}),
        (None, {"site": "old", "speed": 2}),
    ]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1.200;0,5", [1200, 0.5]),
        ("1.200;0.5", [1.2, 0.5]),
        ("1\xa0200,5;1.000.000", [1200.5, 1e6]),
    ],
)
def test_numbers_between_semicolons(cells, values, tmp_path):
    sample = described(tmp_path, f"file_name;x;y\na.jpg;{cells}").samples[0]
    assert [sample.attributes["x"], sample.attributes["y"]] == values


def test_two_spellings_are_one_clip(tmp_path):
    samples = described(tmp_path, "file_name,clip\na.jpg,Allée 1\nb.jpg,alle\u0301e\xa01").samples
    assert [sample.clip for sample in samples] == ["Allée 1"] * 2


def test_what_did_not_match_is_noted(tmp_path):
    dataset = described(tmp_path, "file_name,height\na.jpg,3\nc.jpg,4")
    assert dataset.samples[0].attributes == {"site": "old", "image_height": 3}
    assert dataset.notes == [
        "Metadata from images.csv: 1 of 2 images have a row. The others, such as b.jpg, lack its "
        "attributes. Rows that match no image: 1, such as 'c.jpg'."
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,site\nx/1.jpg,n", "must name these columns: file_name.*'image,site'"),
        ("file_name,site\nz/1.jpg,n", "no file_name matches.*'z/1.jpg'.*'x/1.jpg'"),
        ("file_name,site\n1.jpg,n", "line 2: '1.jpg' could be 'x/1.jpg' or 'y/1.jpg'"),
        ("file_name,site\nx/1.jpg,n\nx/1.jpg,s", "lines 2 and 3 give different values"),
        ("file_name,site,Site\nx/1.jpg,n,s", "2 columns named 'site'"),
        ("file_name;lux\nx/1.jpg;1.200", "line 2: in '1.200', the point could mark"),
        ("file_name,speed\nx/1.jpg,1,5", "line 2: the row has 3 cells"),
        ('file_name,site\nx/1.jpg,"n\ny/1.jpg,s', "unexpected end of data"),
    ],
)
def test_ambiguous_files_are_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        described(tmp_path, text, ("x/1.jpg", "y/1.jpg"))
