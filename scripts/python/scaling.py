"""Measures what going through the host adds to a distributed step, and derives the scaling.

    torchrun --standalone --nproc-per-node=2 scripts/python/scaling.py [--batch 32]

Each collective reads its tensors back and uploads its results. So a step gains a round trip: one
read-back and one upload of the gradients, timed here on a bucket of 25 MiB. With G bytes of
gradients, links of B bytes a second, and a ring all_reduce that overlaps nothing, n processes are
this much faster than one:

    n × step / (step + trip + 2 (n − 1) / n × G / B)

Processes share an adapter where there are too few. So all but the collectives are timed in the
first process, while the others wait.
"""

import argparse
import time
from collections.abc import Callable
from statistics import median

import inbounds.torch
import torch
import torch.distributed as dist
import torchvision

# DistributedDataParallel's default.
BUCKET_BYTES = 25 << 20


def seconds(work: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        work()
        torch.inbounds.synchronize()
        times.append(time.perf_counter() - start)
    return median(times[1:])


def step_alone(name: str, batch: int) -> tuple[float, int]:
    """The seconds of a step, and the bytes of its gradients."""
    model = torchvision.models.get_model(name).to("inbounds")
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)
    images, labels = torch.randn(batch, 3, 224, 224), torch.randint(1000, [batch])

    def step() -> None:
        optimizer.zero_grad()
        logits = model(images.to("inbounds"))
        torch.nn.functional.cross_entropy(logits, labels.to("inbounds")).backward()
        optimizer.step()

    return seconds(step, 3), sum(weight.nbytes for weight in model.parameters())


def main() -> None:
    parser = argparse.ArgumentParser(description="The cost of collectives through the host.")
    parser.add_argument("--model", default="resnet18", help="one of torchvision's classifiers")
    parser.add_argument("--batch", type=int, default=32, help="for each process")
    options = parser.parse_args()
    inbounds.torch.register()
    dist.init_process_group("inbounds")
    torch.inbounds.set_device(dist.get_node_local_rank() % torch.inbounds.device_count())

    host = torch.zeros(BUCKET_BYTES // 4)
    bucket = host.to("inbounds")
    times = {
        "all_reduce of the CPU's tensors": seconds(lambda: dist.all_reduce(host), 9),
        "all_reduce of the device's": seconds(lambda: dist.all_reduce(bucket), 9),
    }
    if dist.get_rank() == 0:
        times["read-back"] = down = seconds(bucket.cpu, 9)
        times["upload"] = up = seconds(lambda: bucket.copy_(host), 9)
        print(f"{torch.inbounds.get_device_name()}, {dist.get_world_size()} processes, 25 MiB:")
        for name, taken in times.items():
            print(f"  {name}: {taken * 1e3:.1f} ms, {BUCKET_BYTES / taken / 1e9:.2f} GB/s")
        step, size = step_alone(options.model, options.batch)
        trip = (down + up) * size / BUCKET_BYTES
        print(f"{options.model}, batch of {options.batch}, {size / 1e6:.0f} MB of gradients:")
        print(f"  a step takes {step * 1e3:.0f} ms alone, and the trip adds {trip * 1e3:.0f} ms")
        print("Derived speed over one process, if a ring all_reduce overlaps nothing:")
        for gigabits in (1, 10, 100):
            wire = 2 * size * 8 / (gigabits * 1e9)
            speeds = (
                f"{n * step / (step + trip + wire * (n - 1) / n):.1f}× on {n}" for n in (2, 4, 8)
            )
            print(f"  at {gigabits} Gb/s: {', '.join(speeds)}")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
