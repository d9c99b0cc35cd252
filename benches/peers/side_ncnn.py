"""ncnn on Vulkan, in f32. From Python, each run uploads the input and reads the result back.

It runs a batch in two ways, and the faster counts: as a batch, and as one tall image. Arranging
that image is not timed. Its ResNet comes with the batch norms folded already.
"""

from collections.abc import Callable

import ncnn
import ncnn_model
import numpy as np
from adapters import index_by_name
from protocol import Message, SideError, Task
from safetensors import safe_open
from serve import Work

LOWER_PRECISION = ["fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_packed", "bf16_storage"]

Unpack = Callable[[ncnn.Mat], np.ndarray]


class Side:
    def __init__(self, ours: Message) -> None:
        offered = [ncnn.get_gpu_info(index).device_name() for index in range(ncnn.get_gpu_count())]
        self.index = index_by_name(ours, offered)
        self.adapter = offered[self.index]

    def load(self, task: Task) -> Work:
        net = self.open(task)
        with safe_open(task.inputs, "np") as file:
            images = file.get_tensor("input")
            if task.way == "one tall image":
                image, unpack = tall(images, task, file.get_slice("grad_output").get_shape()[2])
            elif len(images) > 1:
                image, unpack = batch(images)
            else:
                image, unpack = ncnn.Mat(images[0]).clone(), np.array

        def run() -> ncnn.Mat:
            with net.create_extractor() as extractor:
                extractor.input("input", image)
                status, output = extractor.extract("output")
            if status != 0:
                raise SideError(f"extract returned {status}")
            return output

        return Work(run, unpack)

    def open(self, task: Task) -> ncnn.Net:
        net = ncnn.Net()
        net.opt.use_vulkan_compute = True
        for option in LOWER_PRECISION:
            setattr(net.opt, f"use_{option}", False)
        net.set_vulkan_device(self.index)
        param, weights = ncnn_model.paths(task.inputs)
        if net.load_param(str(param)) != 0 or net.load_model(str(weights)) != 0:
            raise SideError("it did not load the model")
        if not net.opt.use_vulkan_compute or not all(x.support_vulkan for x in net.layers()):
            raise SideError("it would run on the CPU")
        return net


def batch(images: np.ndarray) -> tuple[ncnn.Mat, Unpack]:
    return ncnn.Mat(images, batch_index=0).clone(), lambda output: output.numpy(batch_index=0)


def tall(images: np.ndarray, task: Task, output_height: int) -> tuple[ncnn.Mat, Unpack]:
    """The batch as one image, with rows of zeros between its parts to serve as their padding."""
    count, channels, height, width = images.shape
    stride = task.params["stride"]
    step = -(-(height + task.params["pad_height"]) // stride)
    spaced = np.pad(images, [(0, 0), (0, 0), (0, step * stride - height), (0, 0)])
    image = np.ascontiguousarray(spaced.swapaxes(0, 1).reshape(channels, -1, width))

    def unpack(output: ncnn.Mat) -> np.ndarray:
        rows = np.array(output)
        return np.stack([rows[:, i * step : i * step + output_height] for i in range(count)])

    return ncnn.Mat(image).clone(), unpack
