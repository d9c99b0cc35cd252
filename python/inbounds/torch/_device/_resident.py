"""What `inbounds.torch._host` does for other devices, with tensors that are already on this one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from ... import _native
from ..._arrays import Operator
from ..._runtime import device_work
from ...errors import Error, InvalidDataError, InvalidIndexError
from .._host import Tensors, result_type
from ._dtypes import fetch
from ._registry import translated
from ._tensors import floats, read, wrap

Options = Mapping[str, object]


@contextmanager
def translating() -> Iterator[None]:
    """Gives errors the classes that they have in a kernel of the registry."""
    try:
        yield
    except Error as error:
        raise translated(error) from None


def check_rois(name: str, rois: _native.Tensor, count: int, strict: bool = False) -> None:
    """Waits for the ROIs, so that a bad one is an error of this call and not of a later read."""
    rows = fetch(rois)
    for row, image in enumerate(rows[:, 0].tolist()):
        if not 0 <= image < count:
            raise InvalidIndexError(
                f"{name}: ROI {row} has image index {image:g}, out of bounds for {count} images"
            )
    if strict and not (is_valid := np.isfinite(rows).all(1) & (rows[:, 0] % 1 == 0)).all():
        raise InvalidDataError(
            f"{name}: row {is_valid.argmin()} of rois is invalid: its values must be finite, and "
            "its image index a whole number"
        )


def _values(tensors: Tensors) -> dict[str, _native.Tensor]:
    return {name: floats(own) for name, own in tensors.items() if own is not None}


@translating()
def forward(function: Operator, like: Tensor, tensors: Tensors, options: Options) -> Tensor:
    values = _values(tensors)
    output = function(**values, **options)
    # With an input's shape it is a backward pass, whose ROIs have been checked.
    if "rois" in values and "input_shape" not in options:
        images, strict = values["input"].shape[0], bool(options.get("strict"))
        check_rois(function.__name__, values["rois"], images, strict)
    return wrap(output, like, result_type(like))


@translating()
def suppress(function: Operator, boxes: Tensor, tensors: Tensors, options: Options) -> Tensor:
    values = _values({"boxes": boxes, "scores": tensors["scores"]})
    if (classes := tensors.get("classes")) is not None:
        values["classes"] = read(classes)
    keep = device_work(function)(**values, **options)
    return wrap(keep, boxes, torch.int64, bounds=(0, max(len(boxes) - 1, 0)))


@translating()
def backward(
    function: Operator,
    gradient: Tensor,
    tensors: Tensors,
    chosen: Mapping[str, Tensor],
    options: Options,
) -> list[Tensor]:
    values = _values(tensors)
    values |= {name: values[name].tracked() for name in chosen}
    output = function(**values, **options)
    found = output.gradients(floats(gradient), [values[name] for name in chosen])
    pairs = zip(found, chosen.values(), strict=True)
    return [wrap(own, like, result_type(like)) for own, like in pairs]
