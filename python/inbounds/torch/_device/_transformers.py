"""transformers makes the position embeddings of RT-DETR and its kin in float64, on any device but
MPS. This has it make them on the host."""

import functools
import inspect
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch

from ...compat._imports import followed_by
from ._devices import NAME

_FUNCTION = "build_2d_sinusoidal_position_embedding"


def _is_model(name: str) -> bool:
    return name.startswith("transformers.models.") and ".modeling_" in name


def _patch(module: ModuleType) -> None:
    if (original := vars(module).get(_FUNCTION)) is None:
        return

    @functools.wraps(original)
    def build(*arguments: Any, **named: Any) -> torch.Tensor:
        given = inspect.signature(original).bind(*arguments, **named).arguments
        device = given.get("device")
        if device is None or torch.device(device).type != NAME:
            return original(*arguments, **named)
        return original(**{**given, "device": torch.device("cpu")}).to(device)

    vars(module)[_FUNCTION] = build


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return followed_by(_patch, self, name, path, target) if _is_model(name) else None


def install() -> None:
    sys.meta_path.insert(0, _Finder())
    for name, module in list(sys.modules.items()):
        if _is_model(name) and module is not None:
            _patch(module)
