"""PyTorch on torchvulkan's device."""

from functools import partial

import torch
import torchvulkan
import training
from adapters import index_by_name
from protocol import TRAINING_STEP, Message, Task
from serve import Work


class Side:
    operators = (TRAINING_STEP,)

    def __init__(self, ours: Message) -> None:
        offered = [torchvulkan.get_device_name(i) for i in range(torchvulkan.device_count())]
        self.index = index_by_name(ours, offered)
        self.adapter = offered[self.index]

    def load(self, task: Task) -> Work:
        synchronize = partial(torchvulkan.synchronize, self.index)
        return training.load(task, torch.device("vulkan", self.index), synchronize)
