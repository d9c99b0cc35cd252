"""Keeps a box that is not finite from turning all the others into NaN in `batched_nms`."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType

import torch
from torch import Tensor


def guard(module: ModuleType) -> None:
    """Replaces `batched_nms` in `module`, and in every module that has imported it.

    The original shifts each class by a multiple of the largest coordinate, so one NaN reaches all.
    """
    original: Callable[..., object] = module.batched_nms
    if hasattr(original, "__prepare_scriptable__"):
        return

    @functools.wraps(original)
    def batched_nms(boxes: Tensor, scores: Tensor, *rest: object, **named: object) -> object:
        # With no configuration, mmcv's only sorts.
        only_sorts = (rest[1] if len(rest) > 1 else named.get("nms_cfg", True)) is None
        if not (only_sorts or torch.jit.is_tracing()):
            is_bad = ~boxes.isfinite().all(-1)
            # Our NMS drops a box with a NaN score.
            boxes = boxes.masked_fill(is_bad[..., None], 0)
            scores = torch.where(is_bad, torch.nan, scores)
        return original(boxes, scores, *rest, **named)

    vars(batched_nms)["__prepare_scriptable__"] = lambda: original
    for own in list(sys.modules.values()):
        if isinstance(own, ModuleType) and vars(own).get("batched_nms") is original:
            vars(own)["batched_nms"] = batched_nms
