import cv2
import numpy as np
import pytest
from PIL import Image

from certify import InputError
from certify.data.formats import read_dataset
from certify.data.images import ImageFile, read_header
from tests.support.labelled import coco, coco_document, write_image, yolo
from tests.support.scenes import FACTORY


def decode(path):
    return ImageFile.read(path).decode()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("L", "PNG"),
        ("P", "PNG"),
        ("RGBA", "PNG"),
        ("LA", "PNG"),
        ("CMYK", "JPEG"),
        ("RGB", "WEBP"),
        ("RGB", "BMP"),
    ],
)
def test_every_mode_gives_rgb(mode, kind, tmp_path):
    Image.new("RGB", (6, 4), (102,) * 3).convert(mode).save(tmp_path / "фото 1.JPG", kind)
    pixels = decode(tmp_path / "фото 1.JPG")
    assert (pixels.shape, pixels.dtype) == ((4, 6, 3), np.uint8)
    assert pixels == pytest.approx(np.full((4, 6, 3), 102), abs=2)


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bits_are_scaled(suffix, tmp_path):
    Image.fromarray(np.array([[4096, 65535]], np.uint16)).save(tmp_path / f"a.{suffix}")
    assert decode(tmp_path / f"a.{suffix}")[0, :, 0].tolist() == [16, 255]


def with_cat(path, orientation):
    pixels = np.zeros((50, 100, 3), np.uint8)
    pixels[5:40, 10:30] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(path, exif=exif)


def white_box(pixels):
    ys, xs = np.nonzero(pixels[..., 0] > 128)
    return xs.min(), ys.min(), xs.max() + 1, ys.max() + 1


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_header_gives_the_upright_size(orientation, suffix, tmp_path):
    with_cat(tmp_path / f"a.{suffix}", orientation)
    header = read_header(tmp_path / f"a.{suffix}")
    upright = (100, 50) if orientation > 4 else (50, 100)
    assert decode(tmp_path / f"a.{suffix}").shape[:2] == (header.height, header.width) == upright


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("labelled_upright", [True, False])
def test_boxes_land_on_the_object_in_a_rotated_photo(orientation, labelled_upright, tmp_path):
    with_cat(tmp_path / "turned.jpg", orientation)
    upright = white_box(decode(tmp_path / "turned.jpg"))
    x1, y1, x2, y2 = map(int, upright if labelled_upright else (10, 5, 30, 40))
    document = coco_document()
    document["images"][0] |= {"file_name": "turned.jpg"} | (
        {"width": 50, "height": 100} if labelled_upright else {}
    )
    document["annotations"][0]["bbox"] = [x1, y1, x2 - x1, y2 - y1]
    assert read_dataset(coco(tmp_path, document)[0]).samples[0].labels[0].box == upright


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_image_is_named(suffix, kept, tmp_path):
    path = tmp_path / f"cut.{suffix}"
    Image.effect_noise((200, 200), 50).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut.{suffix}"):
        decode(path)


@pytest.mark.parametrize("side", [10_001, 60_000])
def test_a_huge_image_is_refused_from_its_header(side, tmp_path):
    path = write_image(tmp_path / "huge.bmp")
    content = bytearray(path.read_bytes())
    content[18:26] = side.to_bytes(4, "little") * 2
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"huge\.bmp.*100 megapixels"):
        read_header(path)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_set_of_twelve_bit_images_is_refused(suffix, channels, tmp_path):
    data, _ = yolo(tmp_path)

    def save(name, value):
        pixels = np.full((50, 100, channels), value, np.uint16)
        cv2.imwrite(str(tmp_path / f"images/val/{name}.{suffix}"), pixels)

    save("b", 4095)
    with pytest.raises(InputError, match=f"b.{suffix}: .* 12 bits or fewer"):
        read_dataset(data)
    save("c", 16383)
    assert "14-bit" in read_dataset(data).notes[-1]
    save("d", 60000)  # The others may be dark frames, or from another camera.
    assert (
        f"3 sampled 16-bit images, 2 decode dark, such as b.{suffix}"
        in read_dataset(data).notes[-1]
    )
    save("b", 20000)
    save("c", 20000)
    assert "16-bit" not in read_dataset(data).notes[-1]


def test_detect_refuses_a_twelve_bit_image(cli, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.full((50, 100), 4095, np.uint16))
    outcome = cli("detect", FACTORY, tmp_path / "a.png", "--out", tmp_path / "out")
    assert (outcome.code, "12 bits or fewer" in outcome.err) == (2, True)
