"""tinygrad's gradients on WebGPU, through Dawn.

A run replays the kernels that `TinyJit` captured. Its kernel search is off unless `BEAM` is set.
"""

import os
import platform
import sys
from importlib.resources import files

from adapters import dawn_backend, index_by_name
from protocol import INPUT_GRADIENT, Message, Task
from safetensors.numpy import load_file
from serve import Work


def dawn_library() -> str:
    machine = platform.machine()
    suffixes = {"win32": ".dll", "darwin": f"_{machine}.dylib"}
    name = "libwebgpu_dawn" + suffixes.get(sys.platform, f"_{machine}.so")
    return str(files("pydawn") / "lib" / name)


class Side:
    def __init__(self, ours: Message) -> None:
        # tinygrad reads these as it is imported. With no backend named, Dawn may pick one that
        # computes nothing.
        backend = f"WGPUBackendType_{dawn_backend(ours)}"
        os.environ.update(DEV="WEBGPU", WEBGPU_PATH=dawn_library(), WEBGPU_BACKEND=backend)
        from tinygrad.runtime import ops_webgpu as runtime
        from tinygrad.runtime.autogen import webgpu

        # Its device drops the adapter, so repeat its request.
        asked = webgpu.WGPURequestAdapterOptions(
            powerPreference=webgpu.WGPUPowerPreference_HighPerformance,
            backendType=runtime.backend_types[backend],
        )
        info = webgpu.WGPUAdapterInfo()
        webgpu.wgpuAdapterGetInfo(runtime.InstanceRequestAdapter(runtime.instance, asked), info)
        self.adapter = runtime.from_wgpu_str(info.device)
        index_by_name(ours, [self.adapter])

    def load(self, task: Task) -> Work:
        from tinygrad import Device, Tensor, TinyJit

        arrays, params = load_file(task.inputs), task.params
        tensors = [Tensor(arrays[name]).realize() for name in ("input", "weight", "grad_output")]

        def gradient(image: Tensor, weight: Tensor, upstream: Tensor) -> Tensor:
            output = getattr(image, task.operator)(
                weight,
                stride=params["stride"],
                padding=(params["pad_height"], params["pad_width"]),
                groups=params["groups"],
            )
            # Evaluation is lazy, so the forward pass itself never runs.
            target = image if task.direction == INPUT_GRADIENT else weight
            return output.gradient(target, gradient=upstream)[0].contiguous().realize()

        compiled = TinyJit(gradient)
        # Capture on the first call: the plain call before it is for state that this does not have.
        compiled.cnt = 1

        def run() -> Tensor:
            result = compiled(*tensors)
            Device["WEBGPU"].synchronize()
            return result

        return Work(run, lambda result: result.numpy())
