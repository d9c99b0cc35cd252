"""The import hook, and what it does to each module."""

import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn, Union

from ..errors import UnsupportedError

if TYPE_CHECKING:
    from torch import Tensor

# Each compiled module, and the module here whose `__all__` has its functions.
EXTENSIONS = {
    "mmcv._ext": "._mmcv",
    "MultiScaleDeformableAttention": "._attention",
    "groundingdino._C": "._attention",
}
ALIASES = {
    "pydensecrf": "inbounds.densecrf",
    "pydensecrf.densecrf": "inbounds.densecrf",
    "pydensecrf.eigen": "inbounds.densecrf.eigen",
    "pydensecrf.utils": "inbounds.densecrf.utils",
}

MMCV_NMS = "mmcv.ops.nms"
MMENGINE_INSTANCES = "mmengine.structures.instance_data"

Step = Callable[[ModuleType], None]


class Finder(MetaPathFinder):
    """Supplies the stand-ins, and patches the modules that would not call them."""

    torchvision = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in EXTENSIONS:
            return ModuleSpec(name, _Loader(fill_extension))
        if name in ALIASES:
            return ModuleSpec(name, _Loader(_alias), is_package="." not in name)
        if checks_device(name):
            step = lift_device_check
        elif name == MMCV_NMS:
            step = guard_batched_nms
        elif name == MMENGINE_INSTANCES:
            step = admit_indices
        elif name == "torchvision" and self.torchvision:
            step = replace_kernels
        else:
            return None
        return followed_by(step, self, name, path, target)


def followed_by(
    step: Step,
    hook: MetaPathFinder,
    name: str,
    path: Sequence[str] | None,
    target: ModuleType | None,
) -> ModuleSpec | None:
    """What the import would find without `hook`, with `step` to run on the loaded module."""
    # Only the finders after this one, as a hook before it may be asking all the others too.
    for finder in sys.meta_path[sys.meta_path.index(hook) + 1 :]:
        if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
            spec.loader = spec.loader and _Loader(step, spec.loader)
            return spec
    return None


class _Loader(Loader):
    """Runs `step` on a module, after its own loader if it has one."""

    def __init__(self, step: Step, own: Loader | None = None) -> None:
        self.step, self.own = step, own

    def exec_module(self, module: ModuleType) -> None:
        if self.own is not None and module.__spec__ is not None:
            module.__loader__ = module.__spec__.loader = self.own
            self.own.exec_module(module)
        self.step(module)

    def __getattr__(self, name: str) -> object:
        return getattr(vars(self).get("own"), name)


def _alias(module: ModuleType) -> None:
    sys.modules[module.__name__] = importlib.import_module(ALIASES[module.__name__])


def fill_extension(module: ModuleType) -> None:
    """Put our functions in `module`, in the place of any that it has."""
    ours = importlib.import_module(EXTENSIONS[module.__name__], __package__)

    # mmcv checks at import that each of its names exists, so only a call may fail.
    def lacking(name: str) -> Callable[..., NoReturn]:
        if name.startswith("_"):
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        def refuse(*args: object, **kwargs: object) -> NoReturn:
            raise UnsupportedError(
                f"inbounds has no stand-in for {module.__name__}.{name}; it has "
                + ", ".join(ours.__all__)
            )

        return refuse

    for name in [name for name in vars(module) if not name.startswith("_")]:
        delattr(module, name)
    # `torch.compile` must not look into them, as it cannot into the originals.
    opaque = importlib.import_module("torch").compiler.disable
    functions = {name: opaque(getattr(ours, name)) for name in ours.__all__}
    vars(module).update(functions, __getattr__=lacking)


def supply_later(module: ModuleType, name: str, source: str) -> None:
    """If `module` lacks `name`, take it from `source` when it is asked for."""

    def find(wanted: str) -> object:
        if wanted != name:
            raise AttributeError(f"module {module.__name__!r} has no attribute {wanted!r}")
        return getattr(importlib.import_module(source), name)

    vars(module).setdefault("__getattr__", find)


def checks_device(name: str) -> bool:
    """Whether this module's attention calls its extension only for some types of device."""
    # GroundingDINO is often copied into another package.
    return name == "mmcv.ops.multi_scale_deform_attn" or name.endswith(
        ".GroundingDINO.ms_deform_attn"
    )


def lift_device_check(module: ModuleType) -> None:
    """Make the attention layer of `module` call its extension on every device.

    Only the layer's own call of the `grid_sample` fallback is redirected. The fallback is public,
    and tests use it as their reference.
    """
    layer = getattr(module, "MultiScaleDeformableAttention", None)
    function = getattr(module, "MultiScaleDeformableAttnFunction", None)
    if layer is None or function is None:
        return
    if not module.__name__.startswith("mmcv."):
        # GroundingDINO goes on without this name if it could not import it.
        vars(module)["_C"] = extension = ModuleType("groundingdino._C")
        fill_extension(extension)

    def attend(value: "Tensor", sizes: "Tensor", *samples: "Tensor") -> object:
        # An exported graph has to hold PyTorch's own operators.
        compiler = module.torch.compiler
        if module.torch.jit.is_tracing() or getattr(compiler, "is_exporting", bool)():
            return module.multi_scale_deformable_attn_pytorch(value, sizes, *samples)
        areas = sizes.prod(1)
        return function.apply(value, sizes, areas.cumsum(0) - areas, *samples, 64)

    vars(module)["_inbounds_attend"] = attend
    forward = inspect.unwrap(layer.forward)
    renamed = {"multi_scale_deformable_attn_pytorch": "_inbounds_attend"}
    names = tuple(renamed.get(name, name) for name in forward.__code__.co_names)
    forward.__code__ = forward.__code__.replace(co_names=names)


class _OnAnyDevice(type):
    """A metaclass: every tensor of the class's `dtype` passes `isinstance`, on any device."""

    dtype: object

    def __instancecheck__(cls, value: object) -> bool:
        return getattr(value, "dtype", None) is cls.dtype


def admit_indices(module: ModuleType) -> None:
    """Let tensors of any device index mmengine's `InstanceData`, which knows only a few devices."""
    dtypes = module.torch.bool, module.torch.int64
    masks, places = (_OnAnyDevice("Indices", (), {"dtype": own}) for own in dtypes)
    for name, more in ("BoolTypeTensor", [masks]), ("IndexType", [masks, places]):
        if name in vars(module):
            vars(module)[name] = Union[(vars(module)[name], *more)]


def guard_batched_nms(module: ModuleType) -> None:
    importlib.import_module("._batched", __package__).guard(module)


def replace_kernels(module: ModuleType) -> None:
    """Register our kernels for the operators that the imported torchvision has defined."""
    importlib.import_module("._torchvision", __package__).register()
    guard_batched_nms(importlib.import_module("torchvision.ops.boxes"))
