"""Installs the stand-ins in the Python processes started under `python -m inbounds.compat`."""

import importlib.util
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]

# This file hides the environment's own, which still has to run.
if (spec := PathFinder.find_spec(__name__)) and spec.loader:
    sys.modules[__name__] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[__name__])

# The process may be the Python of another environment.
if importlib.util.find_spec("inbounds"):
    from inbounds.compat import install

    install(torchvision="_INBOUNDS_COMPAT_TORCHVISION" in os.environ)
