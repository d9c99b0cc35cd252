"""For PyTorch, which the extra `inbounds[torch]` installs."""

from . import ops
from .device import register

__all__ = ["ops", "register"]
