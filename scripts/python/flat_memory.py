"""Checks that a detector's training holds flat memory, on the device and on the host.

    python scripts/python/flat_memory.py [--steps 1000]

It trains a tiny Faster R-CNN on photos and boxes whose sizes keep changing. The last quarter of the
steps is compared with the second, by when the kernels are compiled and the pool is full. It takes
the medians of the device's memory in use, its reserved memory and the process's resident set, and
counts Python's objects. It fails if one of them grows by more than is allowed below. Linux only.
"""

import argparse
import functools
import gc
import os
import random
import sys
from pathlib import Path
from statistics import median

import inbounds.torch
import torch
from torch import nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import MultiScaleRoIAlign

# What each may grow by. One tensor leaked in each step would exceed the first and the last.
ALLOWED = {"device KiB in use": 1, "device KiB reserved": 4096, "host KiB": 8192}
ALLOWED_OBJECTS = 200


def detector() -> FasterRCNN:
    layers = [nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(4)]
    backbone = nn.Sequential(*layers)
    backbone.out_channels = 8
    return FasterRCNN(
        backbone,
        min_size=(48, 64, 80),
        rpn_anchor_generator=AnchorGenerator(((16, 32),), ((1.0,),)),
        box_roi_pool=MultiScaleRoIAlign(["0"], 3, 2),
        box_head=TwoMLPHead(8 * 3 * 3, 16),
        box_predictor=FastRCNNPredictor(16, 3),
        box_batch_size_per_image=32,
    )


def step(model: FasterRCNN, optimizer: torch.optim.Optimizer) -> None:
    count = random.randint(1, 6)
    image = torch.rand(3, random.randint(60, 90), random.randint(60, 90), device="inbounds")
    corners = torch.rand(count, 2) * 30
    boxes = torch.cat([corners, corners + 8 + torch.rand(count, 2) * 20], 1).to("inbounds")
    labels = torch.randint(1, 3, [count], device="inbounds")
    losses = model([image], [{"boxes": boxes, "labels": labels}])
    torch.stack([*losses.values()]).sum().backward()
    optimizer.step()
    optimizer.zero_grad()


def usage() -> list[float]:
    """In the order of `ALLOWED`. The host's figure is Linux's resident set."""
    torch.inbounds.synchronize()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    sizes = [torch.inbounds.memory_allocated(), torch.inbounds.memory_reserved(), resident]
    return [size / 1024 for size in sizes]


def objects() -> int:
    """Python's, but for those in caches of a fixed size, which new shapes are slow to fill."""
    for own in gc.get_objects():
        if type(own) is type(functools.cache(len)) and own.cache_info().maxsize:
            own.cache_clear()
    gc.collect()
    return len(gc.get_objects())


def main() -> None:
    parser = argparse.ArgumentParser(description="Checks that training holds flat memory.")
    parser.add_argument("--steps", type=int, default=1000, choices=range(40, 10**9), metavar="N")
    steps = parser.parse_args().steps
    inbounds.torch.register()
    random.seed(0)
    torch.manual_seed(0)
    model = detector().to("inbounds")
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)
    samples, counts = [], []
    for sample in range(1, 41):
        for _ in range(steps // 40):
            step(model, optimizer)
        samples.append(usage())
        counts += [objects()] if sample in (10, 40) else []

    print(f"objects, after the first quarter and the last: {counts[0]}, {counts[1]}")
    grown = ["objects"] if counts[1] - counts[0] > ALLOWED_OBJECTS else []
    for (name, allowed), values in zip(ALLOWED.items(), zip(*samples, strict=True), strict=True):
        quarters = [median(values[start : start + 10]) for start in range(0, 40, 10)]
        print(f"{name}, by quarter: {', '.join(f'{value:.0f}' for value in quarters)}")
        grown += [name] if quarters[3] - quarters[1] > allowed else []
    if grown:
        sys.exit(f"error: these grew: {', '.join(grown)}")


if __name__ == "__main__":
    main()
