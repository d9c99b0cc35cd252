#!/usr/bin/env python3
"""Runs PyTorch's own OpInfo samples on the device, and compares them with the CPU's results.

Each sample runs forward, in place, with `out=` and backward, wherever the CPU can. The type
`errors` stands for its bad inputs, which must raise here too. It needs `pip install expecttest`.

A sample has one of five outcomes:

    passed     every way to call it agrees with the CPU, and only the device ran
    fell back  it agrees, but an operator ran on the CPU
    refused    a typed error for a stated limit: float64, complex or uint64, more than 8
               dimensions, or an integer past 32 bits
    left out   random or unwritten values, or a free choice among ties (shapes and types must still
               agree); CUDA-only or sparse operators; samples that the CPU refuses; and bad inputs
               that have no tensor, or that are no longer bad once copied
    failed     anything else; the exit status is then 1

A float32 element may be off by 10⁻⁴ of itself, plus 10⁻⁵ of its tensor's largest element (or of 1),
from the CPU's result or from the CPU's result in float64. `TOLERANCES` has those of the half types.
Integers must be equal, and within the bounds that the device keeps for them. Upstream gradients are
random. The report also counts the registered operators that the samples reached.

Two samples are known to fail, in composite functions whose gradient's terms cancel to 0 on the CPU:
`cov` in float32, and `normalize` with p = 0.5 in bfloat16.

    scripts/python/opinfo.py --jobs 8 --results all.json    # everything
    scripts/python/opinfo.py --results all.json --failed    # again, those that failed
    scripts/python/opinfo.py --types float32 'sum|nn.functional.conv.*'
"""

import argparse
import json
import multiprocessing
import queue
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

DEVICE = "inbounds"
TYPES = ["float32", "float16", "bfloat16", "bool", "int64", "int32", "int16", "int8", "uint8"]
OUTCOMES = ["passed", "fell back", "refused", "left out", "failed"]
# The relative tolerance, and the absolute one as a fraction of the tensor's largest element.
TOLERANCES = {
    torch.float32: (1e-4, 1e-5),
    torch.float16: (4e-3, 2e-3),
    torch.bfloat16: (3e-2, 2e-2),
}
DRAWS = ("uniform_", "normal_", "exponential_", "bernoulli", "native_dropout")
UNWRITTEN = re.compile(r"(new_)?empty.*")
LEFT_OUT = {"jiterator.*": "only for CUDA", "to_sparse|sparse.*": "sparse tensors"}

# The kernels that the current sample has called.
reached: set[str] = set()


class Outcome(Exception):
    """One of `OUTCOMES`, and the reason."""


@cache
def opinfos() -> dict[str, Any]:
    from torch.testing._internal.common_methods_invocations import op_db

    return {".".join(filter(None, (op.name, op.variant_test_name))): op for op in op_db}


@cache
def coverage() -> Any:
    """Registers the device, and has its kernels note their calls in `reached`."""
    import inbounds.torch
    from inbounds.torch._device import _coverage

    opinfos()
    inbounds.torch.register()
    _coverage.record_calls(reached)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    return _coverage


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: mapped(function, own) for key, own in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
        return (list if isinstance(value, list) else tuple)(mapped(function, own) for own in value)
    return function(value)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, value)
    return found


def copied(sample: Any, device: str, widen: bool = False) -> tuple[list[Any], dict[str, Any]]:
    """The arguments of `sample` on `device`, with the strides and the storage that they had."""

    def copy(value: Any) -> Any:
        if isinstance(value, str | torch.device) and str(value) == "cpu":
            return device
        if not isinstance(value, Tensor):
            return value
        if value.layout is not torch.strided:
            raise Outcome("left out", "sparse tensors")
        whole = value.new_empty(0).set_(value.untyped_storage())
        dtype = torch.float64 if widen and value.is_floating_point() else value.dtype
        whole = whole.to(device, dtype, copy=True)
        view = whole.as_strided(value.shape, value.stride(), value.storage_offset())
        return view.detach().requires_grad_(value.requires_grad)

    return mapped(copy, [sample.input, *sample.args]), mapped(copy, sample.kwargs)


def forward(op: Any, args: list[Any], kwargs: dict[str, Any], _: Any) -> Any:
    return op(*args, **kwargs)


def in_place(op: Any, args: list[Any], kwargs: dict[str, Any], _: Any) -> Any:
    with torch.no_grad():
        op.inplace_variant(*args, **kwargs)
    return args[0]


def with_out(op: Any, args: list[Any], kwargs: dict[str, Any], _: Any) -> Any:
    with torch.no_grad():
        plain = op(*args, **kwargs)
        out = mapped(lambda own: own.new_empty(0), plain)
        op(*args, **kwargs, out=out)
    # Some of the CPU's own `out=` forms disagree with its plain ones.
    return plain if leaves(out)[0].is_cpu else out


def backward(op: Any, args: list[Any], kwargs: dict[str, Any], sample: Any) -> Any:
    def tracked(value: Any) -> list[Tensor]:
        return [own for own in leaves(value) if isinstance(own, Tensor) and own.requires_grad]

    outputs = tracked(sample.output_process_fn_grad(op(*args, **kwargs)))
    generator = torch.Generator().manual_seed(1)
    # Every type holds these exactly.
    upstream = [torch.randn(own.shape, generator=generator).mul(32).round() / 32 for own in outputs]
    upstream = [
        own.to(like.device, like.dtype) for own, like in zip(upstream, outputs, strict=True)
    ]
    return torch.autograd.grad(outputs, tracked([args, kwargs]), upstream, allow_unused=True)


def difference(got: Any, want: Any, dtype: torch.dtype, exact_type: bool = True) -> str | None:
    """How two results differ. One that starts with `values` is of nothing else."""
    got, want = leaves(got), leaves(want)
    if len(got) != len(want):
        return f"{len(got)} results for {len(want)}"
    found = None
    for place, (a, b) in enumerate(zip(got, want, strict=True)):
        if not isinstance(b, Tensor) or not isinstance(a, Tensor):
            if type(a) is not type(b) or not (a == b or (a != a and b != b)):
                return f"{a!r} for {b!r}"
            continue
        if a.shape != b.shape or (exact_type and a.dtype != b.dtype):
            return f"result {place} is {a.dtype} {list(a.shape)} for {b.dtype} {list(b.shape)}"
        if a.device.type == DEVICE and a.numel() and not a.is_floating_point():
            (low, high), on_host = coverage().bounds_of(a), a.cpu().long()
            if on_host.min() < low or on_host.max() > high:
                return f"result {place} is outside its bounds, {low} and {high}"
        a = a.detach().cpu()
        b, (relative, absolute) = b.detach().to(a.dtype), TOLERANCES.get(a.dtype, (0, 0))
        if relative:
            relative, absolute = max((relative, absolute), TOLERANCES.get(dtype, (0, 0)))
            absolute *= max([1, *b[b.isfinite()].abs().topk(min(1, int(b.isfinite().sum())))[0]])
        try:
            torch.testing.assert_close(a, b, rtol=relative, atol=float(absolute), equal_nan=True)
        except AssertionError as error:
            found = found or f"values of result {place}: {' '.join(str(error).split())}"
    return found


def has_ties(name: str, sample: Any) -> bool:
    """Whether the operator may choose among equal values, which PyTorch leaves open."""
    return name in ("topk", "msort") and sample.input.unique().numel() < sample.input.numel()


def compare(name: str, way: Any, sample: Any, dtype: torch.dtype) -> None:
    """Raises an `Outcome`, unless the device agrees with the CPU on this `way` to call."""
    from inbounds import errors

    def run(device: str, widen: bool = False) -> Any:
        torch.manual_seed(0)
        args, kwargs = copied(sample, device, widen)
        if name == "tensor_split":  # PyTorch wants these indices on the CPU.
            args[1] = sample.args[0]
        if name in ("sort", "argsort") and device == "cpu":  # Else the order of ties is open.
            kwargs.update(zip(("dim", "descending"), args[1:], strict=False), stable=True)
            del args[1:]
        return way(opinfos()[name], args, kwargs, sample)

    try:
        want = run("cpu")
    except Outcome:
        raise
    except Exception:
        if way is forward:
            raise Outcome("left out", "the CPU refuses it") from None
        return
    try:
        got = run(DEVICE)
        found = difference(got, want, dtype)
    except errors.Error as error:
        reasons = {
            "does not support (float64|complex|uint64)": "float64, complex or uint64",
            "dimensions is past": "more than 8 dimensions",
            "does not fit|overflows i32": "an integer past 32 bits, or a NaN as an integer",
        }
        for pattern, reason in reasons.items():
            if re.search(pattern, str(error)):
                raise Outcome("refused", reason) from None
        raise
    if found and found.startswith("values"):
        if UNWRITTEN.fullmatch(name) or any(draw in own for draw in DRAWS for own in reached):
            raise Outcome("left out", "random or unwritten values; shapes and types agree")
        if has_ties(name, sample) and (way is backward or not difference(got[0], want[0], dtype)):
            raise Outcome("left out", "a free choice among ties; the values agree")
        # The CPU rounds too, so a result that is close to the true one is right.
        try:
            if dtype.is_floating_point and not difference(got, run("cpu", True), dtype, False):
                return
        except RuntimeError:
            pass
    if found:
        raise Outcome("failed", found)


def check_sample(name: str, sample: Any, dtype: torch.dtype) -> None:
    op = opinfos()[name]
    ways = [forward, op.inplace_variant and in_place, op.supports_out and with_out]
    for way in filter(None, [*ways, dtype.is_floating_point and op.supports_autograd and backward]):
        try:
            compare(name, way, sample, dtype)
        except Outcome as outcome:
            if outcome.args[0] != "failed":
                raise
            raise Outcome("failed", f"{way.__name__}: {outcome.args[1]}") from None
        except Exception as error:
            raise Outcome("failed", f"{way.__name__}: {error!r:.300}") from None


def check_error(name: str, sample: Any, _: Any) -> None:
    def raises(device: str) -> bool:
        try:
            forward(opinfos()[name], *copied(sample, device), sample)
        except Exception:
            return True
        return False

    tensors = [
        own for own in leaves([sample.input, sample.args, sample.kwargs]) if torch.is_tensor(own)
    ]
    if not tensors or not raises("cpu"):
        raise Outcome("left out", "bad input with no tensor, or a fault that a copy mends")
    if not raises(DEVICE):
        raise Outcome("failed", "no exception")


def samples(op: Any, kind: str, is_strided: bool) -> Iterator[Any]:
    torch.manual_seed(0)
    if kind == "errors":
        yield from (
            (own.sample_input for own in op.error_inputs("cpu")) if op.error_inputs_func else ()
        )
    elif (dtype := getattr(torch, kind)) in op.supported_dtypes("cpu"):
        is_tracked = dtype.is_floating_point and op.supports_autograd
        for sample in op.sample_inputs("cpu", dtype, requires_grad=is_tracked):
            is_fixed = not is_strided or re.match("as_strided|sparse", op.name)
            yield sample if is_fixed else sample.noncontiguous()


def check(name: str, kind: str, most: int | None, is_strided: bool) -> dict[str, Any]:
    """The outcomes of one OpInfo in one type, with the first failures and the kernels reached."""
    fallbacks, failures, kernels = coverage().fallbacks, [], set()
    counts: Counter[str] = Counter()
    skipped = [reason for pattern, reason in LEFT_OUT.items() if re.fullmatch(pattern, name)]
    for place, sample in enumerate(islice(samples(opinfos()[name], kind, is_strided), most)):
        reached.clear()
        fallbacks.clear()
        try:
            if skipped:
                raise Outcome("left out", skipped[0])
            (check_error if kind == "errors" else check_sample)(
                name, sample, getattr(torch, kind, None)
            )
            fell_back = kind != "errors" and fallbacks
            counts[f"fell back: {min(fallbacks)}" if fell_back else "passed"] += 1
        except Outcome as outcome:
            verdict, reason = outcome.args
            counts["failed" if verdict == "failed" else f"{verdict}: {reason}"] += 1
            if verdict == "failed":
                failures.append(f"sample {place}, {reason}; {sample.summary():.300}")
        kernels |= reached
    return {"counts": counts, "failures": failures[:2], "kernels": sorted(kernels)}


def registered() -> list[str]:
    return coverage().kernel_names()


def names() -> list[str]:
    return list(opinfos())


class Worker:
    """A process, which is replaced if it dies."""

    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            return self.pool.submit(function, *args).result()
        except BrokenProcessPool:
            self.start()
            raise


def report(results: dict[str, Any], kernels: list[str], is_verbose: bool) -> int:
    """Prints the counts, and gives that of the failures."""
    totals: dict[str, Counter[str]] = {kind: Counter() for kind in [*TYPES, "errors", "all"]}
    reasons: Counter[str] = Counter()
    for key, result in results.items():
        for outcome, count in result["counts"].items():
            for kind in (key.split()[1], "all"):
                totals[kind][outcome.split(":")[0]] += count
            reasons[outcome] += count
    print(f"\nPyTorch {torch.__version__}, {len({key.split()[0] for key in results})} OpInfos\n")
    print("| Type |", " | ".join(OUTCOMES), "|\n|---|" + "--:|" * len(OUTCOMES))
    for kind, counts in totals.items():
        if counts:
            print(f"| {kind} |", " | ".join(f"{counts[own]:,}" for own in OUTCOMES), "|")
    print()
    for reason, count in sorted(reasons.items()):
        if reason.startswith(("refused", "left out")):
            print(f"{count:7,} {reason}")
    fell_back = sorted(own.split("::")[-1] for own in reasons if own.startswith("fell back"))
    # A kernel serves all of its operator's forms.
    operators = {own.split(".")[0].rstrip("_") for own in kernels}
    called = {own.split(".")[0].rstrip("_") for one in results.values() for own in one["kernels"]}
    print(f"\n{len(fell_back)} operators fell back", *fell_back * is_verbose)
    print(f"{len(operators & called)} of {len(operators)} registered operators were reached")
    if is_verbose:
        print("Not reached:", *sorted(operators - called))
    return totals["all"]["failed"]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default=".*", help="a regex for whole OpInfo names")
    parser.add_argument("--types", default=",".join([*TYPES, "errors"]), help="with commas between")
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    parser.add_argument("--samples", type=int, help="at most so many for each OpInfo and type")
    parser.add_argument("--strided", action="store_true", help="make the samples non-contiguous")
    parser.add_argument("--results", type=Path, help="a JSON file to keep up to date")
    parser.add_argument("--failed", action="store_true", help="run only what failed in that file")
    parser.add_argument("--resume", action="store_true", help="run only what that file lacks")
    parser.add_argument(
        "--verbose", action="store_true", help="name the fallbacks and the unreached"
    )
    options = parser.parse_args()
    is_kept = options.results and options.results.exists()
    results = json.loads(options.results.read_text()) if is_kept else {}

    def is_due(key: str) -> bool:
        if key not in results:
            return options.resume or not options.failed
        return bool(results[key]["failures"]) if options.failed else not options.resume

    workers: queue.LifoQueue[Worker] = queue.LifoQueue()
    for _ in range(options.jobs):
        workers.put(first := Worker())
    chosen = [name for name in first.call(names) if re.fullmatch(options.pattern, name)]
    keys = [f"{name} {kind}" for name in chosen for kind in options.types.split(",")]
    kernels = first.call(registered)

    def work(key: str) -> tuple[str, dict[str, Any]]:
        worker = workers.get()
        try:
            return key, worker.call(check, *key.split(), options.samples, options.strided)
        except Exception as error:
            return key, {"counts": {"failed": 1}, "failures": [repr(error)], "kernels": []}
        finally:
            workers.put(worker)

    with ThreadPoolExecutor(options.jobs) as threads:
        for done, (key, result) in enumerate(threads.map(work, list(filter(is_due, keys)))):
            results[key] = result
            for failure in result["failures"]:
                print(f"FAILED {key} ({result['counts']['failed']}): {failure}", flush=True)
            if options.results and done % 100 == 0:
                options.results.write_text(json.dumps(results))
    while not workers.empty():
        workers.get().pool.shutdown()
    if options.results:
        options.results.write_text(json.dumps(results))
    return int(report(results, kernels, options.verbose) > 0)


if __name__ == "__main__":
    sys.exit(main())
