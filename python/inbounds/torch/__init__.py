"""For PyTorch, which the extra `inbounds[torch]` installs."""

from . import ops

__all__ = ["ops"]
