"""Makes sure that a peer runs on the same adapter as the Rust worker.

A peer that names its adapter must report the name of ours. onnxruntime and MPS do not name theirs,
so they run only where no other adapter could be chosen.
"""

from protocol import Message, SideError

ONE_ADAPTER = "with Vulkan, VK_DRIVER_FILES can hide the others"


def index_by_name(ours: Message, offered: list[str]) -> int:
    """Which of the adapters that a peer offers is ours."""
    name = ours["adapter"]["name"]
    if name not in offered:
        raise SideError(f"it offers {offered}, and not {name!r}; {ONE_ADAPTER}")
    if rivals(ours, "name") > 0:
        raise SideError(f"several adapters are named {name!r}; {ONE_ADAPTER}")
    return offered.index(name)


def power_preference(ours: Message) -> str:
    """The WebGPU preference that can only give our adapter, for a peer that cannot name its own."""
    kind = ours["adapter"]["kind"]
    if rivals(ours, "backend") == 0:
        return "high-performance"
    if kind in ("discrete", "integrated") and rivals(ours, "kind") == 0:
        return "high-performance" if kind == "discrete" else "low-power"
    raise SideError(f"it might choose another adapter, and does not say which; {ONE_ADAPTER}")


def rivals(ours: Message, key: str) -> int:
    """How many other adapters have the backend of ours, and the same `key`."""
    adapter = ours["adapter"]
    alike = (all(other[k] == adapter[k] for k in ("backend", key)) for other in ours["adapters"])
    return sum(alike) - 1


def dawn_backend(ours: Message) -> str:
    return {"Vulkan": "Vulkan", "Metal": "Metal", "DX12": "D3D12"}[ours["adapter"]["backend"]]
