"""The Python package, in the place of the originals."""

import sys

import inbounds
import inbounds.compat
import numpy as np
import user_code
from protocol import Message, Task
from serve import Work

DISTRIBUTION = "inbounds"


class Side:
    def __init__(self, ours: Message) -> None:
        inbounds.compat.install(torchvision=True)
        sys.modules["onnxruntime"] = inbounds.onnx
        self.adapter = inbounds.adapter()

    def load(self, task: Task) -> Work:
        if not task.params.get("on_numpy"):
            return user_code.load(task)
        cells, box = np.ones((1, 1, 4, 4), np.float32), np.zeros((1, 5), np.float32)
        return Work(lambda: inbounds.ops.roi_align(cells, box, 1), np.asarray)
