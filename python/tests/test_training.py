"""From labelled photos to a model."""

import logging
import os
import signal
import time

import inbounds
import numpy as np
import pytest
import torch
import torchvision
from inbounds import Step, Validated, errors
from PIL import Image
from safetensors.torch import save_file
from support import assert_close


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """Photos of a red block, and a trunk with random weights, so that nothing is downloaded."""
    root = tmp_path_factory.mktemp("blocks")
    (root / "data.yaml").write_text("names: [block]")
    for number, split in enumerate(["train"] * 4 + ["val"]):
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True, exist_ok=True)
        pixels = np.zeros((64, 64, 3), np.uint8)
        pixels[16:48, 4 * number : 4 * number + 32, 0] = 220
        Image.fromarray(pixels).save(root / f"images/{split}/{number}.png")
        (root / f"labels/{split}/{number}.txt").write_text(f"0 {(number + 4) / 16} 0.5 0.5 0.5")
    weights = tmp_path_factory.mktemp("trunk") / "resnet.safetensors"
    torch.manual_seed(0)
    save_file(torchvision.models.resnet18().state_dict(), weights)
    return {"data": root, "weights": weights, "steps": 4, "batch": 1, "trainable_stages": 0}


def test_a_run_that_ctrl_c_ended_resumes_and_gives_its_model(task, tmp_path, caplog):
    events = []

    def interrupt(event):
        if isinstance(event, Step) and event.done == 2:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        inbounds.train(out=tmp_path, save_every=0, on_event=interrupt, **task)
    with caplog.at_level(logging.INFO, "inbounds"):
        model = inbounds.train(None, tmp_path, resume=True, on_event=events.append)

    steps = [event for event in events if isinstance(event, Step)]
    assert steps[0].done > 1 and steps[-1].done == steps[-1].total == 4 and steps[-1].loss > 0
    assert isinstance(events[-1], Validated) and events[-1].step == 4
    split, photos, classes, mean, coco = vars(events[-1].scores).values()
    assert (split, photos, coco.large) == ("val", 1, None) and coco.ap <= coco.ap50
    assert classes == [inbounds.ClassScore("block", 0, mean, pytest.approx(coco.ap))]
    assert "4/4" in caplog.text
    with pytest.raises(inbounds.Error, match="add `resume`"):
        inbounds.train(out=tmp_path, **task)
    photo = task["data"] / "images/val/4.png"
    saved = inbounds.Predictor(tmp_path / "checkpoint.safetensors")
    assert str(model) == str(saved)
    assert_close(model.predict(photo).boxes, saved.predict(photo).boxes)


def test_a_run_waits_for_its_listener_and_ends_with_its_exception(task, tmp_path):
    def give_up(event):
        time.sleep(2)
        raise StopIteration

    with pytest.raises(StopIteration):
        inbounds.train(out=tmp_path, on_event=give_up, **task | {"steps": 2})
    assert not (tmp_path / "best.safetensors").exists()


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"trainable_stages": 9}, errors.InvalidArgumentError, "`trainable_stages` is 9"),
        ({"steps": -1}, errors.InvalidArgumentError, "steps is -1"),
        ({"model": "yolo"}, errors.InvalidArgumentError, "faster-rcnn"),
        ({"data": "nowhere"}, FileNotFoundError, "nowhere"),
        ({"data": None}, errors.InvalidArgumentError, "labelled photos"),
        ({"data": None, "resume": True}, FileNotFoundError, "checkpoint.safetensors"),
    ],
)
def test_a_bad_option_is_named(task, tmp_path, options, kind, words):
    with pytest.raises(kind, match=words):
        inbounds.train(out=tmp_path, **task | options)
