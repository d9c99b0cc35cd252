"""PyTorch on MPS or CUDA in strict f32, and torchvision's operators. It has run on neither yet.

Against a software adapter, only ROI pool and ROI align enter, with their native kernels on the
same CPU. Those use one core, and lavapipe uses all. PyTorch's convolutions count for no target.
Its ResNet-50 is torchvision's module, with the exported weights.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import sampling_torch
import torch
import torchvision
import training
from adapters import index_by_name, rivals
from protocol import (
    BOTH_PASSES,
    FORWARD,
    ROUND_TRIP,
    TRAINING_STEP,
    WEIGHT_GRADIENT,
    Message,
    SideError,
    Task,
)
from safetensors.numpy import load_file
from serve import Work

ROI_OPERATORS = ["roi_pool", "roi_align"]


class Side:
    def __init__(self, ours: Message) -> None:
        if ours["adapter"]["kind"] == "software":
            self.device, self.adapter = torch.device("cpu"), "the CPU"
            self.synchronize: Callable[[], None] = lambda: None
            self.operators = ROI_OPERATORS
        elif torch.cuda.is_available():
            offered = [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())]
            index = index_by_name(ours, offered)
            self.device, self.adapter = torch.device("cuda", index), offered[index]
            self.synchronize = partial(torch.cuda.synchronize, index)
            torch.backends.cudnn.allow_tf32 = False
            torch.backends.cudnn.benchmark = True
        elif torch.backends.mps.is_available():
            if ours["adapter"]["backend"] != "Metal" or rivals(ours, "backend") > 0:
                raise SideError("MPS might choose another adapter")
            self.device, self.adapter = torch.device("mps"), "the only Metal device, through MPS"
            self.synchronize = torch.mps.synchronize
        else:
            raise SideError("PyTorch sees no GPU")

    def load(self, task: Task) -> Work:
        if task.operator == TRAINING_STEP:
            return training.load(task, self.device, self.synchronize)
        host = {name: torch.from_numpy(array) for name, array in load_file(task.inputs).items()}
        if task.operator == "resnet50":
            return self.resnet50(task.params["state"], host["image"])
        tensors = {name: tensor.to(self.device) for name, tensor in host.items()}
        if task.operator in sampling_torch.OPERATORS:
            return self.sampling(task, tensors)
        forward = partial(apply, task, tensors)

        if task.direction == ROUND_TRIP:
            return Work(lambda: forward(host["input"].to(self.device)).cpu(), torch.Tensor.numpy)
        if task.direction == FORWARD:
            return self.resident(lambda: forward(tensors["input"]))
        target = tensors["weight" if task.direction == WEIGHT_GRADIENT else "input"]
        target.requires_grad_()
        upstream = tensors["grad_output"]
        if task.direction == BOTH_PASSES:
            return self.resident(lambda: torch.autograd.grad(forward(target), target, upstream)[0])
        output = forward(tensors["input"])
        return self.resident(
            lambda: torch.autograd.grad(output, target, upstream, retain_graph=True)[0]
        )

    def sampling(self, task: Task, tensors: dict[str, torch.Tensor]) -> Work:
        forward = partial(sampling_torch.OPERATORS[task.operator], tensors, task.params)
        if task.direction == FORWARD:
            return self.resident(forward)
        leaves = [tensors[name].requires_grad_() for name in task.params["tracked"]]

        def run() -> tuple[torch.Tensor, ...]:
            gradients = torch.autograd.grad(forward(), leaves, tensors["grad_output"])
            self.synchronize()
            return gradients

        return Work(run, lambda parts: np.concatenate([part.cpu().numpy() for part in parts], None))

    def resnet50(self, state: str, image: torch.Tensor) -> Work:
        model = torchvision.models.resnet50()
        model.load_state_dict({key: torch.from_numpy(own) for key, own in load_file(state).items()})
        forward = torch.inference_mode()(model.eval().to(self.device))
        return Work(lambda: forward(image.to(self.device)).cpu(), torch.Tensor.numpy)

    def resident(self, compute: Callable[[], torch.Tensor]) -> Work:
        def run() -> torch.Tensor:
            result = compute()
            self.synchronize()
            return result

        return Work(run, lambda result: result.cpu().numpy())


def apply(task: Task, tensors: dict[str, torch.Tensor], image: torch.Tensor) -> torch.Tensor:
    params = task.params
    if task.operator in ROI_OPERATORS:
        arguments = [image, tensors["rois"], params["bins"], params["spatial_scale"]]
        if task.operator == "roi_pool":
            return torchvision.ops.roi_pool(*arguments)
        return torchvision.ops.roi_align(*arguments, params["sampling_ratio"], aligned=True)
    return getattr(torch.nn.functional, task.operator)(
        image,
        tensors["weight"],
        tensors["bias"],
        stride=params["stride"],
        padding=(params["pad_height"], params["pad_width"]),
        groups=params["groups"],
    )
