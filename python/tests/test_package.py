"""The package as it is installed."""

import inspect
import json
import re
import shutil
import signal
import subprocess
import sysconfig
from importlib import metadata
from pathlib import Path

import inbounds
import inbounds.torch
import pytest
from onnx import helper
from PIL import Image
from support import PATIENCE, RELEASED, ROOT, onnx_model, python

COMMAND = Path(sysconfig.get_path("scripts")) / "inbounds"


def command(*arguments):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True, timeout=PATIENCE)


def test_numpy_is_all_that_it_needs():
    needs = [own for own in metadata.requires("inbounds") if "extra" not in own]
    assert [re.match(r"\w+", own)[0] for own in needs] == ["numpy"]
    code = """
        import sys
        before = set(sys.modules)
        import inbounds, inbounds.compat, inbounds.densecrf
        packages = {own.split(".")[0] for own in set(sys.modules) - before}
        print(sorted(packages - sys.stdlib_module_names))
    """
    assert python(code).stdout == "['inbounds', 'numpy']\n"


def test_the_wheel_is_typed_and_has_a_stable_abi():
    assert "-abi3-" in metadata.distribution("inbounds").read_text("WHEEL")
    assert Path(inbounds.__file__).with_name("py.typed").is_file()
    assert inbounds.__version__ == metadata.version("inbounds")


@pytest.mark.parametrize("module", [inbounds, inbounds.ops, inbounds.onnx, inbounds.torch.ops])
def test_all_that_is_public_has_a_docstring(module):
    public = [getattr(module, name) for name in module.__all__]
    for own in [own for own in public if inspect.isclass(own)]:
        public += [value for name, value in vars(own).items() if not name.startswith("_")]
    documented = [own for own in public if inspect.isclass(own) or inspect.isfunction(own)]
    assert documented and [own for own in documented if not own.__doc__] == []


def test_the_command_predicts_and_fails_as_the_rust_one():
    assert command("--version").stdout == f"inbounds {inbounds.__version__}\n"
    model, photo = RELEASED / "faster_rcnn.safetensors", RELEASED / "photo.png"
    done = command("predict", model, photo, "--json", "--min-score", "0.01")
    want = json.loads((RELEASED / "faster_rcnn.json").read_text())
    assert (done.returncode, len(json.loads(done.stdout)["detections"])) == (
        0,
        len(want["detections"]),
    )
    done = command("predict", "nowhere.onnx", photo)
    assert done.returncode == 1 and "nowhere.onnx" in done.stderr
    assert command("nonesuch").returncode == 2


def test_ctrl_c_ends_the_command():
    arguments = [COMMAND, "replay", *[ROOT / "tests/cases"] * 50]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (
            process.wait(PATIENCE) == -signal.SIGINT and b"Traceback" not in process.stderr.read()
        )


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)


def test_the_devices_page_runs_as_one_process_of_a_group():
    launch = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1"}
    launch |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0", "INBOUNDS_TORCH_FALLBACK": "error"}
    code = f"import os; os.environ.update({launch})\n" + "".join(blocks_of("pytorch.md"))
    assert re.search(r"loss \d\.\d+ on inbounds:0", python(code).stdout)


def test_the_manuals_blocks_run_in_order(tmp_path):
    """All but training's, which downloads weights."""
    blocks = blocks_of("python.md")
    shutil.copy(RELEASED / "faster_rcnn.safetensors", tmp_path / "model.safetensors")
    Image.open(RELEASED / "photo.png").save(tmp_path / "photo.jpg")
    ports = [[(name, "f4", [1, 3, 8, 8])] for name in "xy"]
    (tmp_path / "model.onnx").write_bytes(onnx_model([helper.make_node("Neg", "x", "y")], *ports))
    code = "".join(block for block in blocks if "inbounds.train(" not in block)
    assert "ellipse" in python(code, cwd=tmp_path).stdout and (tmp_path / "drawn.png").is_file()
