"""The manual's Python runs as it is written."""

import re
import shutil

import numpy as np
import pytest
from onnx import helper
from PIL import Image
from support import RELEASED, ROOT, onnx_model, python


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def test_the_devices_page_runs_as_one_process_of_a_group():
    launch = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1"}
    launch |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0", "INBOUNDS_TORCH_FALLBACK": "error"}
    code = f"import os; os.environ.update({launch})\n" + "".join(blocks_of("docs/pytorch.md"))
    assert re.search(r"loss \d\.\d+ on inbounds:0", python(code).stdout)


def test_the_manuals_blocks_run_in_order(tmp_path):
    """All but training's, which downloads weights."""
    blocks = blocks_of("docs/python.md")
    shutil.copy(RELEASED / "faster_rcnn.safetensors", tmp_path / "model.safetensors")
    Image.open(RELEASED / "photo.png").save(tmp_path / "photo.jpg")
    ports = [[(name, "f4", [1, 3, 8, 8])] for name in "xy"]
    (tmp_path / "model.onnx").write_bytes(onnx_model([helper.make_node("Neg", "x", "y")], *ports))
    code = "".join(block for block in blocks if "inbounds.train(" not in block)
    assert "ellipse" in python(code, cwd=tmp_path).stdout and (tmp_path / "drawn.png").is_file()


@pytest.mark.parametrize("page", ["README.md", "python/README.md"])
def test_the_readmes_find_an_object(tmp_path, page):
    rows = {"rows": np.array([[[8, 8, 40, 40, 0.75, 0]]], "f4")}
    ports = [("images", "f4", [1, 3, 64, 64])], [("output0", "f4", [1, 1, 6])]
    node = helper.make_node("Identity", ["rows"], ["output0"])
    model = onnx_model([node], *ports, rows, metadata={"names": "{0: 'bus'}"})
    (tmp_path / "yolo11n.onnx").write_bytes(model)
    Image.new("RGB", (64, 64)).save(tmp_path / "street.jpg")
    assert python("".join(blocks_of(page)), cwd=tmp_path).stdout.startswith("bus 0.75")


def test_the_case_file_of_the_formats_page_passes(tmp_path):
    (block,) = [own for own in blocks_of("docs/formats.md") if "case.safetensors" in own]
    python(block, cwd=tmp_path)
    replay = "import runpy; runpy.run_module('inbounds', run_name='__main__')"
    assert "passed" in python(replay, "replay", "case.safetensors", cwd=tmp_path).stdout
