"""The PyTorch device, where a test needs processes of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import PATIENCE, python

HERE = Path(__file__).parent


def run(*arguments, **variables):
    environment = os.environ | {"INBOUNDS_TORCH_FALLBACK": "error"} | variables
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE, env=environment
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def suite(name, **variables):
    run("pytest", "-q", "--tb=short", "-p", "no:cacheprovider", HERE / name, **variables)


@pytest.fixture
def two_adapters(tmp_path):
    """Vulkan's loader takes a copy of lavapipe for another driver."""
    manifest = os.environ.get("VK_ICD_FILENAMES", "")
    if not (Path(manifest).name.startswith("lvp_icd") and Path(manifest).is_file()):
        return {"ADAPTERS": "1"}
    twin = json.loads(Path(manifest).read_text())
    twin["ICD"]["library_path"] = shutil.copy(twin["ICD"]["library_path"], tmp_path)
    (tmp_path / "twin.json").write_text(json.dumps(twin))
    both = os.pathsep.join([manifest, str(tmp_path / "twin.json")])
    return {"ADAPTERS": "2", "VK_ICD_FILENAMES": both, "VK_DRIVER_FILES": both}


def test_no_way_to_raw_storage_crashes():
    suite("raw_storage.py")


def test_adapters_and_their_memory(two_adapters):
    suite("adapters.py", INBOUNDS_MEMORY_BUDGET=str(32 << 20), **two_adapters)


def test_with_no_adapter_the_device_is_not_available():
    code = """
        import inbounds.torch, pytest, torch
        inbounds.torch.register()
        assert not torch.inbounds.is_available() and not torch.accelerator.is_available()
        with pytest.raises(inbounds.errors.NoAdapterError, match="no such card"):
            torch.ones(1).to("inbounds")
    """
    python(code, env=os.environ | {"WGPU_ADAPTER_NAME": "no such card"})


@pytest.mark.parametrize("size", [2, 4])
def test_replicas_give_the_gradients_of_one_process(size, two_adapters):
    options = f"--nproc-per-node={size} --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
    options += " --local-addr=127.0.0.1"
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    command = ["torch.distributed.run", *options.split(), HERE / "replica.py"]
    assert run(*command, **loopback, **two_adapters).count("is right") == size
