"""PyTorch on the device `inbounds`, with no fallback to the CPU."""

import os

import inbounds.torch
import torch
import training
from protocol import TRAINING_STEP, Message, Task
from serve import Work

DISTRIBUTION = "inbounds"


class Side:
    operators = (TRAINING_STEP,)

    def __init__(self, ours: Message) -> None:
        os.environ["INBOUNDS_TORCH_FALLBACK"] = "error"
        inbounds.torch.register()
        self.adapter = torch.inbounds.get_device_name()

    def load(self, task: Task) -> Work:
        return training.load(task, torch.device("inbounds"), torch.inbounds.synchronize)
