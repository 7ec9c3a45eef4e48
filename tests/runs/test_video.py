import json
import re
import resource
import struct

import cv2
import numpy as np
import pytest

from certify import InputError
from certify.runs.video import Video, write_video
from tests.support.scenes import FACTORY

FRAMES = 8


def make_video(path, codec="mp4v"):
    """A red square that moves 8 pixels per frame."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, (96, 64))
    for step in range(FRAMES):
        frame = np.zeros((64, 96, 3), np.uint8)
        frame[16:48, 8 * step : 8 * step + 32, 2] = 255
        writer.write(frame)
    writer.release()
    return path


def overwrite(path, start, content):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(content)


def frame_starts(path):
    return [match.start() for match in re.finditer(b"\0\0\1\xb6", path.read_bytes())]


def test_a_video_gives_a_video_and_only_our_own_is_replaced(cli, tmp_path):
    command = "detect", FACTORY, make_video(tmp_path / "in.avi", "MJPG"), "--out", tmp_path / "out"
    assert cli(*command).code == 0 == cli(*command).code
    boxes = json.loads((tmp_path / "out/results.json").read_text())
    assert [box["category"] for box in boxes] == ["red"] * FRAMES
    assert [box["bbox"][0] for box in boxes] == pytest.approx(range(0, 64, 8), abs=1)
    written = Video.open(tmp_path / "out/in.mp4")
    assert (len(list(written.frames())), written.frame_rate) == (FRAMES, 10)
    make_video(written.path)
    assert "would overwrite" in cli(*command).err


@pytest.mark.parametrize(("name", "frame"), [("in.mp4", 3), ("in.mp4", 5), ("in.mkv", 3)])
def test_a_damaged_frame_stops_the_command_and_earlier_ones_are_kept(cli, tmp_path, name, frame):
    video, out = make_video(tmp_path / name), tmp_path / "out"
    for start in frame_starts(video)[frame : frame + 3]:
        overwrite(video, start, bytes(4))
    outcome = cli("detect", FACTORY, video, "--out", out)
    assert (outcome.code, f"after frame {frame} of {FRAMES}" in outcome.err) == (2, True)
    assert len(json.loads((out / "images.json").read_text())["images"]) == frame
    assert Video.open(out / "in.mp4").stored_frames == frame


def test_an_interrupted_download_is_refused(tmp_path):
    video = make_video(tmp_path / "in.mp4")
    content = video.read_bytes()
    data, index = content.find(b"mdat") - 4, content.rfind(b"moov") - 4
    # As on the web: the index comes first, so the file opens even if its end is missing.
    video.write_bytes(content[:data] + content[index:] + content[data:index])
    offset = video.read_bytes().find(b"stco") + 12
    overwrite(video, offset, (data + 8 + len(content) - index).to_bytes(4))
    assert len(list(Video.open(video).frames())) == FRAMES
    video.write_bytes(video.read_bytes()[: frame_starts(video)[5]])
    with pytest.raises(InputError, match="incomplete after frame 5"):
        list(Video.open(video).frames())


def test_a_cut_off_avi_file_is_refused(tmp_path):
    video = make_video(tmp_path / "in.avi")
    video.write_bytes(video.read_bytes()[: frame_starts(video)[4] - 8])
    with pytest.raises(InputError, match="incomplete after frame 4 of 8"):
        list(Video.open(video).frames())


def test_a_trimmed_clip_is_not_taken_for_a_damaged_one(cli, tmp_path):
    video = make_video(tmp_path / "in.mp4")
    for box, offset in ((b"elst", 12), (b"tkhd", 24)):
        overwrite(video, video.read_bytes().find(box) + offset, (500).to_bytes(4))  # milliseconds
    outcome = cli("detect", FACTORY, video, "--out", tmp_path / "out")
    assert outcome.code == 0 and "Images: 5." in outcome.out and "8 frames" in outcome.out


def test_a_phones_rotation_is_applied(tmp_path):
    video = make_video(tmp_path / "in.mp4")
    quarter_turn = struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0)
    overwrite(video, video.read_bytes().find(b"tkhd") + 44, quarter_turn)
    assert next(Video.open(video).frames()).shape == (96, 64, 3)


def test_a_full_disk_is_an_error_and_leaves_no_video(tmp_path):
    frames = np.random.default_rng(0).integers(0, 255, (FRAMES, 64, 96, 3), np.uint8)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(InputError, match="disk full"):
            write_video(frames, tmp_path / "out.mp4", 10)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())
