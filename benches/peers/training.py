"""A training step of torchvision's ResNet-18, as a user writes it for any of PyTorch's devices."""

from collections.abc import Callable

import numpy as np
import torch
import torchvision
from protocol import Task
from safetensors.torch import load_file
from serve import Work


def load(
    task: Task,
    device: torch.device,
    synchronize: Callable[[], None],
    dtype: torch.dtype = torch.float32,
) -> Work:
    """A run's result is the gradients of the weights that `checked` names, end to end."""
    state = load_file(task.inputs)
    images, labels = state.pop("input").to(dtype), state.pop("labels").long()
    model = torchvision.models.resnet18()
    model.load_state_dict(state)
    model.to(device, dtype)
    rate, momentum = task.params["learning_rate"], task.params["momentum"]
    optimizer = torch.optim.SGD(model.parameters(), rate, momentum)

    def run() -> list[torch.Tensor | None]:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        loss.item()
        synchronize()
        return [model.get_parameter(name).grad for name in task.params["checked"]]

    return Work(run, lambda parts: np.concatenate([part.cpu().numpy() for part in parts], None))


def gradients(task: Task) -> list[np.ndarray]:
    """The reference: PyTorch on the CPU, in float64."""
    work = load(task, torch.device("cpu"), lambda: None, torch.float64)
    return [part.numpy() for part in work.run()]
