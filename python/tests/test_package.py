"""The package as it is installed."""

import json
import re
import signal
import subprocess
import sysconfig
from importlib import metadata
from pathlib import Path

import inbounds
import inbounds.torch
from support import PATIENCE, RELEASED, ROOT, python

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
