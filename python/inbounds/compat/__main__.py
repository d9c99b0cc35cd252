"""Run Python code with the stand-ins installed, in it and in the Python processes it starts."""

import builtins
import importlib.util
import os
import pkgutil
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NoReturn

from . import install

_USAGE = """usage: python -m inbounds.compat [--torchvision] (SCRIPT | -m MODULE) [ARGS]

Runs SCRIPT or MODULE as python does, with inbounds in the place of mmcv._ext,
MultiScaleDeformableAttention, groundingdino._C and pydensecrf.

  --torchvision  also replace the kernels of torchvision's operators"""


def _fail(message: str, status: int) -> NoReturn:
    print(f"inbounds.compat: {message}", file=sys.stderr)
    sys.exit(status)


def _from_spec(spec: ModuleSpec | None, missing: str) -> tuple[ModuleType, CodeType]:
    loader: Any = spec and spec.loader
    code = loader.get_code(spec.name) if spec and hasattr(loader, "get_code") else None
    if spec is None or code is None:
        _fail(missing, 1)
    return importlib.util.module_from_spec(spec), code


def _module(name: str) -> tuple[ModuleType, CodeType]:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        spec = None
    if spec and spec.submodule_search_locations is not None:
        return _module(f"{name}.__main__")
    main, code = _from_spec(spec, f"No module named {name}")
    sys.argv[0] = code.co_filename
    return main, code


def _script(path: Path) -> tuple[ModuleType, CodeType]:
    # Unless told not to, `python -m` has put the working folder first on the path.
    safe_path = sys.flags.isolated or getattr(sys.flags, "safe_path", False)
    if not safe_path:
        del sys.path[0]
    if folder := pkgutil.get_importer(str(path)):
        sys.path.insert(0, str(path))
        return _from_spec(folder.find_spec("__main__"), f"can't find '__main__' module in {path}")
    try:
        source = path.read_bytes()
    except OSError as error:
        _fail(f"can't open file '{path}': {error.strerror}", 2)
    if not safe_path:
        sys.path.insert(0, str(path.resolve().parent))
    main = ModuleType("__main__")
    main.__file__, main.__loader__ = str(path), SourceFileLoader("__main__", str(path))
    return main, compile(source, str(path), "exec", dont_inherit=True)


def _main(arguments: list[str]) -> None:
    torchvision = arguments[:1] == ["--torchvision"]
    arguments = arguments[torchvision:]
    if arguments[:1] in (["-h"], ["--help"]):
        print(_USAGE)
        return
    is_module = arguments[:1] == ["-m"]
    arguments = arguments[is_module:]
    if not arguments or arguments[0].startswith("-"):
        _fail(f"expected a script or -m MODULE\n{_USAGE}", 2)
    try:
        install(torchvision=torchvision)
    except ImportError as error:
        _fail(str(error), 1)

    # A spawned worker imports the script afresh, before any code of ours could run in it.
    startup = [str(Path(__file__).with_name("_startup")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, startup))
    if torchvision:
        os.environ["_INBOUNDS_COMPAT_TORCHVISION"] = "1"

    sys.argv[:] = arguments
    main, code = _module(arguments[0]) if is_module else _script(Path(arguments[0]).absolute())
    vars(main).update(__name__="__main__", __builtins__=builtins)
    # Not runpy, which takes `__main__` away again while threads and exit handlers still need it.
    sys.modules["__main__"] = main
    exec(code, vars(main))


if __name__ == "__main__":
    _main(sys.argv[1:])
