"""The formats with tracks: MOTChallenge, CVAT for video and BDD100K."""

import json
import shutil

import pytest

from certify import InputError
from certify.data.dataset import Label
from certify.data.formats import read_dataset
from tests.support import labelled
from tests.support.labelled import CAT, boxes_of, cvat_step, cvat_video, mot, write, write_image

BOX = "11,11,20,30"


@pytest.mark.parametrize(
    ("rest", "name", "kind", "visibility"),
    [
        (",1,1,0.25", "pedestrian", "object", 0.25),
        (",1,1,0", "pedestrian", "object", 0),
        (",1,7,0.25,0", "pedestrian", "object", None),  # MOT15's world coordinates
        (",1,-1,-1,-1", "pedestrian", "object", None),
        (",1,-1,-1,", "pedestrian", "object", None),
        ("", "pedestrian", "object", None),
        (",0,1,1", "pedestrian", "difficult", 1),
        (",0,7,1", None, "difficult", None),
        (",1,12,1", None, "difficult", None),
        (",0,13,1", None, "region", None),
        (",0,9,1", "occluder", "difficult", 1),
        (",0,3,1", "car", "difficult", 1),
    ],
)
def test_mot_rows(rest, name, kind, visibility, tmp_path):
    dataset = read_dataset(mot(tmp_path, f"1,4,{BOX}{rest}\n1,5,1,1,5,5,1,1,1", None)[0])
    label = dataset.samples[0].labels[0]
    assert (label[:4], label.attributes.get("visibility")) == ((name, CAT.box, kind, 4), visibility)
    assert dataset.classes == ["pedestrian"]


@pytest.mark.parametrize(
    "rows",
    [
        'sep=;\n"1";7;11,0;11;20;30;1;1;0,5\n;;;;\n',
        "1 7  11 11 20 30 1 1 .5",
        "1\t7\t11\t11\t20\t30",
    ],
)
def test_mot_rows_as_spreadsheets_save_them(rows, tmp_path):
    assert labelled.labels_of(mot(tmp_path, rows)[0]) == [CAT]


def test_mot_sequences_are_clips(tmp_path):
    mot(tmp_path / "train", f"2,7,{BOX},1,1,1\n1,7,-40,11,20,30,1,1,0", None, ("000001", "000002"))
    for copy in ("road-DPM", "road-SDP"):
        shutil.copytree(tmp_path / "train/yard", tmp_path / "train" / copy)
    write_image(tmp_path / "test/unlabelled/img1/000001.jpg")
    samples = read_dataset(tmp_path).samples
    assert [
        (s.clip, s.frame, x.kind, x.attributes["track"]) for s in samples for x in s.labels
    ] == [
        ("road-DPM", 1, "difficult", "road-DPM/7"),  # It has left the image.
        ("road-DPM", 2, "object", "road-DPM/7"),
        ("yard", 1, "difficult", "yard/7"),
        ("yard", 2, "object", "yard/7"),
    ]
    for clip in ("yard", "road-DPM"):
        shutil.move(tmp_path / "train" / clip / "img1", tmp_path / "frames" / clip)
    assert [s.name for s in read_dataset(tmp_path, images=tmp_path / "frames").samples][::2] == [
        "road-DPM/000001.jpg",
        "yard/000001.jpg",
    ]


def test_cvats_mot_export_names_frames_from_0(tmp_path):
    data, _ = mot(tmp_path, f"2,1,{BOX},1,2,1", "dog\ncat", ("frame_000000", "frame_000001"))
    assert boxes_of(data) == {"frame_000000.jpg": [], "frame_000001.jpg": [("cat", *CAT.box)]}


def test_a_labelled_frame_without_an_image(tmp_path):
    with pytest.raises(InputError, match="frame 2 has labels, but no image"):
        read_dataset(mot(tmp_path, f"2,1,{BOX},1,1,1")[0])


def track(*steps, more=""):
    return f'<track id="3" label="cat" {more}>{"".join(steps)}</track>'


def left_sides(data, **options):
    return [[box[1] for box in boxes] for boxes in boxes_of(data, **options).values()]


@pytest.mark.parametrize(
    "frames",
    [
        [f"frame_{n:06}" for n in range(6)],
        [f"frame_{n:06}" for n in range(1, 7)],  # as FFmpeg counts
        list("abcdef"),
    ],
)
def test_a_cvat_track_gives_a_box_where_it_is_not_outside(frames, tmp_path):
    steps = cvat_step(0), cvat_step(2, 30), cvat_step(3, 30, outside=1), cvat_step(5, 50)
    data, _ = cvat_video(tmp_path, track(*steps), "<name>yard</name><size>6</size>", frames)
    assert left_sides(data) == [[10], [20], [30], [], [], [50]]
    samples = read_dataset(data).samples
    assert [(s.clip, s.frame) for s in samples] == [("yard", n) for n in range(6)]
    assert samples[1].labels[0].attributes == {"track_id": 3, "track": "yard/3"}


def test_a_cvat_task_of_some_frames(tmp_path):
    task = "<size>2</size><start_frame>2</start_frame><frame_filter>step=2</frame_filter>"
    frames = [f"frame_{n:06}" for n in range(6)]
    data, _ = cvat_video(tmp_path, track(cvat_step(2), cvat_step(4, 30)), task, frames)
    assert list(boxes_of(data)) == ["frame_000002.PNG", "frame_000004.PNG"]
    (tmp_path / "images/frame_000000.PNG").unlink()
    with pytest.raises(InputError, match="cannot tell which frame"):
        read_dataset(data)


def test_tracks_on_separate_images_follow_the_order_of_their_names(tmp_path):
    def export(folder, names):
        task = "<size>3</size><mode>annotation</mode>"
        return cvat_video(tmp_path / folder, track(cvat_step(0)), task, names)[0]

    assert left_sides(export("clear", ["a_2", "b_0", "b_1"])) == [[10], [], []]
    with pytest.raises(InputError, match="as text or by number"):
        read_dataset(export("unclear", ["0", "2", "10"]))


def test_each_task_of_a_cvat_project_is_a_clip(tmp_path):
    tasks = "".join(
        f"<task><id>{key}</id><name>{name}</name><size>2</size><subset>{subset}</subset></task>"
        for key, name, subset in [(1, "x", "Train"), (2, "y", "Validation"), (3, "z", "Validation")]
    )
    tracks = track(cvat_step(3), more='task_id="3" subset="Validation"')
    meta = f"<meta><project><tasks>{tasks}</tasks></project></meta>"
    write(tmp_path / "annotations.xml", f"<annotations>{meta}{tracks}</annotations>")
    for subset, count in (("Train", 2), ("Validation", 4)):
        for frame in range(count):
            write_image(tmp_path / f"images/{subset}/frame_{frame:06}.PNG")
    assert [sample.clip for sample in read_dataset(tmp_path).samples] == ["y", "y", "z", "z"]
    assert left_sides(tmp_path) == [[], [], [], [10]]


def test_a_cvat_video_exported_as_images(tmp_path):
    box = '<box label="cat" xtl="10" ytl="10" xbr="30" ybr="40"/>'
    data, _ = cvat_video(tmp_path, f'<image id="0" name="frame_000000">{box}</image>')
    (sample,) = read_dataset(data).samples
    assert (sample.name, sample.clip, labelled.plain(sample)) == ("frame_000000.PNG", "yard", [CAT])


def test_bdd_attributes_and_tracks(tmp_path):
    label = {"attributes": {"occluded": True, "trafficLightColor": "none"}}
    labelled.bdd(tmp_path, label, attributes={"weather": "rainy"}, videoName="v", frameIndex=4)
    (sample,) = read_dataset(tmp_path, "val").samples
    assert (sample.attributes, sample.clip, sample.frame) == ({"weather": "rainy"}, "v", 4)
    attributes = label["attributes"] | {"track_id": 7, "track": "v/7"}
    assert sample.labels == [Label("cat", CAT.box, "object", "7", attributes)]


def test_bdd_with_a_file_for_each_image(tmp_path):
    box = {"x1": 10, "y1": 10, "x2": 30, "y2": 40}
    objects = [
        {"category": "car", "box2d": box},
        {"category": "car", "box2d": box, "attributes": {"crowd": True}},
        {"category": "trailer", "box2d": box},
    ]
    for name, found in (("a", objects), ("b", [])):
        write_image(tmp_path / f"images/100k/val/{name}.jpg")
        document = {"name": name, "frames": [{"objects": found}]}
        write(tmp_path / f"labels/100k/val/{name}.json", json.dumps(document))
    assert [[(x.name, x.kind) for x in s.labels] for s in read_dataset(tmp_path).samples] == [
        [("car", "object"), ("car", "region"), ("truck", "region")],
        [],
    ]
