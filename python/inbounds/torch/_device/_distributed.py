"""`init_process_group("inbounds")`: gloo, with each collective's tensors taken through the host."""

import functools
import threading
import warnings
import weakref
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import _private
from ._devices import NAME
from ._fallback import leaves_of, mapped

# The first argument of each is what it writes. These also read it.
IN_PLACE = ["allreduce_", "allreduce_coalesced_", "broadcast_", "reduce_"]
# These only read it.
READING = ["send", "barrier", "monitored_barrier_"]
# gloo wants these to be joined along the first axis, where the others let them be stacked too.
FLAT = ["_allgather_base_", "_reduce_scatter_base_"]
WRITING = [
    *["allgather_", "allgather_coalesced_", "allgather_into_tensor_coalesced_", "gather_"],
    *["scatter_", "reduce_scatter_", "reduce_scatter_tensor_coalesced_"],
    *["alltoall_", "alltoall_base_", "recv_", "recv_any_source_"],
]

_library = torch.library.Library("c10d", "IMPL")


class Work(dist.Work):
    """A collective in gloo's hands. Waiting for it brings the results to the device."""

    # PyTorch holds only the C++ half of one, and some callers wait once for each result.
    _unfinished: set["Work"] = set()  # noqa: RUF012
    _finished: deque["Work"] = deque(maxlen=4096)  # noqa: RUF012

    def __init__(self, gloo: dist.Work, copies: list[tuple[Tensor, Tensor]]) -> None:
        super().__init__()
        self._gloo: dist.Work | None = gloo
        self._copies, self._lock = copies, threading.Lock()
        self._results = [weakref.ref(result) for result, _ in copies]
        self._unfinished.add(self)

    def wait(self, timeout: timedelta = timedelta(0)) -> bool:
        if gloo := self._gloo:
            gloo.wait(timeout)
            self._finish()
        return True

    def is_completed(self) -> bool:
        gloo = self._gloo
        return gloo is None or (gloo.is_completed() and self.wait())

    def get_future(self) -> Any:
        def finish(future: Any) -> list[Tensor]:
            future.value()  # It raises gloo's error.
            return self._finish()

        if gloo := self._gloo:
            return gloo.get_future().then(finish)
        done: Any = torch.futures.Future()
        done.set_result(self._finish())
        return done

    def result(self) -> list[Tensor]:
        self.wait()
        return self._finish()

    def _finish(self) -> list[Tensor]:
        with self._lock, torch.no_grad():
            results = [alive for result in self._results if (alive := result()) is not None]
            if self._gloo:
                for result, host in self._copies:
                    # Autograd does not count a collective as a write, on any device.
                    result.data.copy_(host.view(result.shape))
                self._gloo, self._copies = None, []
                self._finished.append(self)
                self._unfinished.remove(self)
            return results


def _each(function: Callable[[Tensor], Tensor], argument: Any) -> Any:
    return mapped(lambda own: function(own) if isinstance(own, Tensor) else own, argument)


def _collective(name: str, first: Any, *others: Any) -> Any:
    def read(tensor: Tensor) -> Tensor:
        host = tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        return host.view(-1) if name in FLAT else host

    def blank(tensor: Tensor) -> Tensor:
        shape = [tensor.numel()] if name in FLAT else tensor.shape
        return torch.empty(shape, dtype=tensor.dtype, device="cpu")

    group = next(own for own in others if isinstance(own, torch.ScriptObject))
    _private.serve_cpu_too(dist.ProcessGroup.unbox(group), torch.device(NAME))
    hosts = _each(read if name in IN_PLACE + READING else blank, first)
    result = getattr(torch.ops.c10d, name).default(hosts, *(_each(read, own) for own in others))
    if name in READING:
        return result
    gloo = dist.Work.unbox(result[1] if isinstance(result, tuple) else result)
    work = Work(gloo, list(zip(leaves_of(first), leaves_of(hosts), strict=True)))
    if name == "recv_any_source_":
        _private.forward_source_rank(work, gloo)
    return (first, work.boxed()) if isinstance(result, tuple) else work.boxed()


def _gloo(store: dist.Store, rank: int, size: int, timeout: timedelta) -> Any:
    return dist.ProcessGroupGloo(store, rank, size, timeout)


def install() -> None:
    dist.Backend.register_backend(NAME, _gloo, devices=[NAME, "cpu"])
    dist.Backend.default_device_backend_map[NAME] = dist.Backend.GLOO
    with warnings.catch_warnings():
        # PyTorch has kernels here that hand the device's tensors to gloo, which refuses them.
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name in IN_PLACE + READING + FLAT + WRITING:
            _library.impl(name, functools.partial(_collective, name), "PrivateUse1")
    _private.keep_usage_maps_on_host(NAME)
