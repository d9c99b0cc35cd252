"""Photos in, objects out."""

import contextlib
import json
import pickle
import sqlite3

import inbounds
import numpy as np
import pytest
from inbounds import Predictor, errors
from onnx import helper
from PIL import Image
from pycocotools import mask as coco_mask
from support import RELEASED, ROOT, assert_close, onnx_model

PHOTO = RELEASED / "photo.png"
PIXELS = np.asarray(Image.open(PHOTO).convert("RGB"))


@pytest.fixture(scope="module")
def detector():
    return Predictor(RELEASED / "faster_rcnn.safetensors", min_score=0.01)


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """The pixels that a model is given for a photo, through a depth model for each channel."""
    models = []
    for channel in range(3):
        path = tmp_path_factory.mktemp("channel") / "model.onnx"
        nodes = [helper.make_node("Gather", ["x", "channel"], ["depth"], axis=1)]
        ports = [("x", "f4", [1, 3, 12, 20])], [("depth", "f4", [1, 12, 20])]
        path.write_bytes(onnx_model(nodes, *ports, {"channel": np.array(channel)}))
        models.append(Predictor(path, form="depth", scale=1, mean=0, std=[1, 1, 1], fit="stretch"))
    return lambda photo: np.dstack([model.predict(photo).value_map for model in models])


@pytest.mark.parametrize("name", ["faster_rcnn", "rrpn"])
def test_a_released_detector_finds_what_it_found(name):
    found = Predictor(RELEASED / f"{name}.safetensors", min_score=0.01).predict(PHOTO)
    wants = json.loads((RELEASED / f"{name}.json").read_text())["detections"]
    assert (len(found), found.size, found.class_map) == (len(wants), PIXELS.shape[:2], None)
    for want in wants:
        assert any(
            own.name == want["class"]
            and np.allclose(own.oriented_box or own.bounds, want["box"], atol=0.01)
            and abs(own.score - want["score"]) < 1e-4
            for own in found
        )
    assert_close(found.boxes, [own.bounds for own in found])
    assert_close(found.scores, sorted((want["score"] for want in wants), reverse=True))
    assert found.class_ids.tolist() == [own.class_id for own in found]


def test_a_segmenter_gives_its_map_and_masks(tmp_path):
    ports = [("x", "f4", [1, 3, 96, 128])], [("scores", "f4", [1, 3, 96, 128])]
    path = tmp_path / "brightest.onnx"
    path.write_bytes(onnx_model([helper.make_node("Identity", ["x"], ["scores"])], *ports))
    found = Predictor(path, scale=1, mean=0, std=1).predict(PIXELS)
    assert np.array_equal(found.class_map, PIXELS.argmax(2)) and len(found) == 3
    for own in found:
        assert np.array_equal(own.mask, found.class_map == own.class_id)
        assert np.array_equal(own.mask, coco_mask.decode(own.rle))


RGB = np.random.default_rng(1).integers(0, 256, (12, 20, 3), np.uint8)
GREY, ALPHA = RGB[..., 0], RGB[..., 1:2]
OVER_WHITE = RGB * (ALPHA / 255) + (255 - ALPHA)


@pytest.mark.parametrize(
    ("photo", "want"),
    [
        (RGB, RGB),
        (RGB[..., ::-1], RGB[..., ::-1].copy()),
        (RGB.tolist(), RGB),
        (RGB / 255, RGB),
        ((RGB / 255).astype("f2"), RGB),
        ((RGB.astype("u2") * 257).astype(">u2"), RGB),
        (GREY, np.dstack([GREY] * 3)),
        (GREY > 99, np.dstack([(GREY > 99) * 255] * 3)),
        (np.dstack([RGB, ALPHA]), OVER_WHITE),
    ],
)
def test_an_array_reaches_the_model(seen, photo, want):
    np.testing.assert_allclose(seen(photo), want, atol=0.51)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1", "I;16", "F", "turned"])
def test_a_file_its_bytes_and_its_pil_image_agree(seen, tmp_path, mode):
    path, exif = tmp_path / ("é 1.tif" if mode == "F" else "é 1.png"), Image.Exif()
    if mode == "turned":
        exif[0x112] = 6
        image = Image.fromarray(np.rot90(RGB).copy())
    elif mode in ("I;16", "F"):
        image = Image.fromarray(
            GREY.astype("u2") * 257 if mode == "I;16" else GREY / np.float32(255)
        )
    else:
        image = Image.fromarray(np.dstack([RGB, ALPHA])).convert(mode)
    image.save(path, exif=exif)
    want = seen(path)
    assert want.shape == RGB.shape and want.std() > 10
    for photo in [str(path), path.read_bytes(), Image.open(path)]:
        np.testing.assert_allclose(seen(photo), want, atol=1e-3)


def test_twelve_bits_in_sixteen_get_a_warning(seen, caplog):
    assert seen(RGB.astype("u2") * 16).max() < 17 and "nearly black" in caplog.text


@pytest.mark.parametrize("range", [(100, 4180), "auto"])
def test_a_range_scales_deep_arrays_and_files_alike(tmp_path, range):
    grey = PIXELS[..., 1].copy()
    grey[0, :2] = 0, 255
    deep, path = grey.astype("u2") * 16 + 100, tmp_path / "deep.png"
    Image.fromarray(deep).save(path)
    model = Predictor(RELEASED / "faster_rcnn.safetensors", min_score=0.01, range=range)
    want = model.predict(grey)
    assert len(want) > 0
    for photo in [deep, deep.astype("f4"), path, path.read_bytes(), Image.open(path)]:
        found = model.predict(photo)
        assert found.objects == want.objects and np.array_equal(found.draw(photo), want.draw(grey))


@pytest.mark.parametrize("range", [(-1000, 20), "auto"])
def test_a_range_takes_signed_values_and_flat_photos(range):
    grey = PIXELS[..., 1].copy()
    grey[0, :2] = 0, 255
    model = Predictor(RELEASED / "faster_rcnn.safetensors", min_score=0.01, range=range)
    signed = grey.astype("i4") * 4 - 1000
    for photo, want in [
        (signed, grey),
        (Image.fromarray(signed), grey),
        (np.full_like(grey, -1000, "i2"), np.zeros_like(grey)),
        (np.full_like(grey, 500, "f4"), np.full_like(grey, 255)),
    ]:
        assert np.array_equal(model.predict(photo).draw(photo), model.predict(want).draw(want))


def test_a_batch_is_its_photos_one_by_one(detector):
    photos = [PHOTO, PIXELS[:, ::-1], PIXELS[:70, :90]]
    for together, photo in zip(detector.predict_batch(iter(photos)), photos, strict=True):
        assert_close(together.boxes, detector.predict(photo).boxes)
    assert detector.predict_batch([]) == []
    with pytest.raises(TypeError, match="single one"):
        detector.predict_batch(PIXELS)


def test_a_generator_of_photos_runs_on_its_own_thread(detector):
    with contextlib.closing(sqlite3.connect(":memory:")) as base:
        rows = base.execute("select ?", [PHOTO.read_bytes()])
        assert len(detector.predict_batch(row[0] for row in rows)) == 1


def test_options_name_and_limit_the_objects():
    options = {"names": ["none", "a", "b", "c"], "max_objects": 3, "min_score": 0.01}
    found = Predictor(RELEASED / "faster_rcnn.safetensors", **options).predict(PIXELS)
    assert [own.name for own in found] == [options["names"][own] for own in found.class_ids]
    assert len(found) == 3


def test_a_prediction_draws_and_pickles(detector, tmp_path):
    found = detector.predict(PIXELS)
    picture = found.draw(PIXELS, tmp_path / "drawn.png")
    assert (picture != PIXELS).any() and np.array_equal(Image.open(tmp_path / "drawn.png"), picture)
    assert pickle.loads(pickle.dumps(found)).objects == found.objects
    found.objects.clear()
    assert np.array_equal(found.draw(PIXELS), PIXELS)


@pytest.mark.parametrize(
    ("photo", "kind", "words"),
    [
        ("nowhere.jpg", FileNotFoundError, "nowhere.jpg"),
        (ROOT / "README.md", errors.FileError, "README.md"),
        (PIXELS.transpose(2, 0, 1), errors.ShapeError, r"\(3, 96, 128\)"),
        (PIXELS * 1.0, errors.InvalidDataError, "from 0 to 1"),
        (PIXELS * np.nan, errors.InvalidDataError, "nan"),
        (PIXELS.astype(int) + 255, errors.InvalidDataError, "does not fit uint8"),
        (PIXELS[:0], ValueError, "0"),
        (None, errors.DTypeError, "NoneType"),
    ],
    ids=lambda own: type(own).__name__,
)
def test_a_bad_photo_is_named(detector, photo, kind, words):
    with pytest.raises(kind, match=words) as raised:
        detector.predict(photo)
    assert isinstance(raised.value, inbounds.Error)


@pytest.mark.parametrize(
    ("path", "options", "kind", "words"),
    [
        ("nowhere.onnx", {}, FileNotFoundError, "nowhere.onnx"),
        (PHOTO, {}, errors.ModelError, "photo.png"),
        (RELEASED / "rrpn.safetensors", {"form": "x"}, errors.InvalidArgumentError, "yolo"),
        (RELEASED / "rrpn.safetensors", {"tile": -1}, errors.InvalidArgumentError, "tile is -1"),
        (RELEASED / "rrpn.safetensors", {"iou": 7}, errors.InvalidArgumentError, "IoU"),
        (RELEASED / "rrpn.safetensors", {"range": (1, 1)}, errors.InvalidArgumentError, "range"),
        (RELEASED / "rrpn.safetensors", {"names": "cat"}, TypeError, "list of names"),
    ],
)
def test_a_bad_model_or_option_is_named(path, options, kind, words):
    with pytest.raises(kind, match=words):
        Predictor(path, **options)
