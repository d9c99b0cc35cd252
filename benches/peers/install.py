"""Installs the peers into a virtual environment, and builds the Rust worker."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMON = ["numpy==2.4.6", "safetensors==0.8.0", "matplotlib==3.11.2"]
PEERS = {
    "ncnn": ["ncnn==1.0.20261020"],
    "onnxruntime": ["onnxruntime==1.32.0", "onnxruntime-ep-webgpu==0.4.0", "onnx==1.24.0"],
    "tinygrad": ["tinygrad==0.14.0", "dawn-python==0.3.0"],
    "pydensecrf": ["pydensecrf2==1.1"],
    "torch": ["torch==2.16.0", "torchvision==0.29.2"],
    "wheel": [str(ROOT / "python")],
}
PEERS["originals"] = [*PEERS["torch"], *PEERS["pydensecrf"], *PEERS["onnxruntime"]]
# torchvulkan does not load into PyTorch 2.16. These are installed last, so all sides get 2.13.
OLDER_TORCH = ["torch==2.13.0", "torchvision==0.28.0"]
PEERS["device"] = [*OLDER_TORCH, *PEERS["wheel"]]
PEERS["torchvulkan"] = [*OLDER_TORCH, "torchvulkan==0.2.1"]


def suitable_peers(suites: list[str]) -> list[str]:
    """Those that enter these suites and layers.

    PyTorch is a download of gigabytes, so it comes only for `roi`, or where it can expect a GPU.
    """
    torch_has_gpu = sys.platform == "darwin" or shutil.which("nvidia-smi") is not None
    on_gpu = ["torch"] if torch_has_gpu else []
    usual = ["ncnn", "onnxruntime", "tinygrad", *on_gpu]
    special = {
        "roi": ["torch"],
        "sampling": on_gpu,
        "crf": ["pydensecrf"],
        "onnx": ["onnxruntime", *on_gpu],
        "python": ["wheel", "originals"],
        "training": ["device", "torchvulkan", *on_gpu],
    }
    return [peer for peer in PEERS if any(peer in special.get(name, usual) for name in suites)]


def prepare_venv(venv: Path, peers: list[str]) -> Path:
    """Creates `venv` if need be, adds what it lacks, and returns its Python."""
    python = venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        create_venv(venv)

    def pip(packages: list[str], *flags: str) -> bool:
        print("installing", *packages, file=sys.stderr)
        command = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        return subprocess.call([*command, *flags, *packages]) == 0

    if not pip(COMMON):
        sys.exit(f"error: pip could not install into {venv}; if that is damaged, remove it")
    for peer in peers:
        # ncnn lists OpenCV and more for its model zoo, but runs on numpy alone.
        if not pip(PEERS[peer], *(["--no-deps"] if peer == "ncnn" else [])):
            print(f"warning: {peer} could not be installed", file=sys.stderr)
    return python


def create_venv(venv: Path) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("error: the peers need Python 3.11 or later")
    if venv.is_file() or (venv.exists() and any(venv.iterdir())):
        sys.exit(f"error: {venv} exists, and is not a virtual environment")
    if subprocess.call([sys.executable, "-m", "venv", venv]) != 0:
        shutil.rmtree(venv, ignore_errors=True)
        sys.exit(f"error: could not create {venv}; on Debian and Ubuntu, install python3-venv")


def build_worker() -> Path:
    if shutil.which("cargo") is None:
        sys.exit("error: cargo is not on the PATH; install Rust, or pass --worker")
    command = "cargo bench --locked --bench worker --no-run"
    command += " --message-format=json-render-diagnostics"
    build = subprocess.run(command.split(), cwd=ROOT, stdout=subprocess.PIPE, check=False)
    if build.returncode == 0:
        for message in map(json.loads, build.stdout.splitlines()):
            if message.get("executable") and message["target"]["name"] == "worker":
                return Path(message["executable"])
    sys.exit("error: the worker did not build")
