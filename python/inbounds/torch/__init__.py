"""PyTorch on any GPU. The extra `inbounds[torch]` installs PyTorch.

`register` makes `"inbounds"` a PyTorch device; its docstring describes that device. `ops` has
detection operators for tensors of any device, and needs no `register`.
"""

from . import ops
from ._device import register

__all__ = ["ops", "register"]
