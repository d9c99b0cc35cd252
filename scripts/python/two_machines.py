"""Trains across two network namespaces, kills a worker, and lets torchrun resume the run.

    python scripts/python/two_machines.py

It makes both namespaces, and a veth pair that is their only link to anything. That needs Linux,
`unshare`, `nsenter` and `ip`, but not root.

One worker is killed in step 5 of 12. torchrun restarts both, and they resume from a checkpoint. The
final weights must be within 10⁻⁴ of those of one process that trained on whole batches, on the CPU.
"""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

ADDRESSES = ["192.0.2.1", "192.0.2.2"]
STEPS, FATAL_STEP = 12, 5


def network() -> tuple[nn.Module, torch.optim.Optimizer]:
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 16, 3, bias=False), nn.SyncBatchNorm(16), nn.Tanh(), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(16 * 14 * 14, 10))
    return model, torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)


def loss(model: nn.Module, step: int, share: slice, device: str) -> torch.Tensor:
    torch.manual_seed(step)
    images, labels = torch.randn(8, 3, 16, 16), torch.randint(10, [8])
    return nn.functional.cross_entropy(model(images[share].to(device)), labels[share].to(device))


def worker(folder: Path) -> None:
    import inbounds.torch

    inbounds.torch.register()
    dist.init_process_group("inbounds", timeout=timedelta(minutes=2))
    rank, checkpoint, first = dist.get_rank(), folder / "checkpoint.pt", 0
    model, optimizer = network()
    model.to("inbounds")
    if checkpoint.exists():
        first, weights, state = torch.load(checkpoint)
        model.load_state_dict(weights)
        optimizer.load_state_dict(state)
    print(
        f"rank {rank} starts at step {first} in {Path('/proc/self/ns/net').readlink()}", flush=True
    )
    (folder / f"rank {rank} from {first}").touch()
    replica = nn.parallel.DistributedDataParallel(model)
    for step in range(first, STEPS):
        optimizer.zero_grad()
        own = loss(replica, step, slice(rank, None, 2), "inbounds")
        if (rank, first, step) == (1, 0, FATAL_STEP):
            print(f"rank 1 is killed in step {step}", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        own.backward()
        optimizer.step()
        if rank == 0:
            torch.save((step + 1, model.state_dict(), optimizer.state_dict()), folder / "new.pt")
            (folder / "new.pt").replace(checkpoint)
    dist.barrier()
    dist.destroy_process_group()


def launch(folder: Path) -> None:
    """This process is in the first namespace already."""
    with ExitStack() as stack:
        # It keeps the second namespace until its input closes.
        holder = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
        second = stack.enter_context(subprocess.Popen(holder, stdin=-1, stdout=-1))
        if not (second.stdout and second.stdout.readline()):
            sys.exit("error: this system refuses a second network namespace")
        pair = f"ip link add veth0 type veth peer name veth1 netns {second.pid}"
        subprocess.run(pair.split(), check=True)
        agents = []
        for node, enter in enumerate([[], ["nsenter", "--net", f"--target={second.pid}"]]):
            address, link = ADDRESSES[node], f"veth{node}"
            for words in [
                f"addr add {address}/24 dev {link}",
                f"link set {link} up",
                "link set lo up",
            ]:
                subprocess.run([*enter, "ip", *words.split()], check=True)
            options = f"--nnodes=2 --nproc-per-node=1 --max-restarts=3 --local-addr={address}"
            options += f" --rdzv-backend=c10d --rdzv-endpoint={ADDRESSES[0]}:29400"
            options += f" --rdzv-id=two-machines --rdzv-conf=is_host={node == 0}"
            command = [*enter, sys.executable, "-m", "torch.distributed.run", *options.split()]
            settings = {"GLOO_SOCKET_IFNAME": link, "INBOUNDS_TORCH_FALLBACK": "error"}
            agent = subprocess.Popen([*command, __file__, folder], env=os.environ | settings)
            agents.append(stack.enter_context(agent))
            stack.callback(agent.terminate)
        if any(agent.wait(timeout=600) for agent in agents):
            sys.exit("error: torchrun failed")


def judge(folder: Path) -> None:
    starts = {path.name for path in folder.glob("rank *")}
    if starts != {f"rank {rank} from {step}" for rank in (0, 1) for step in (0, FATAL_STEP)}:
        sys.exit(f"error: the workers should have resumed at step {FATAL_STEP}, but ran {starts}")
    model, optimizer = network()
    for step in range(STEPS):
        optimizer.zero_grad()
        loss(model, step, slice(None), "cpu").backward()
        optimizer.step()
    steps, got, _ = torch.load(folder / "checkpoint.pt", map_location="cpu")
    torch.testing.assert_close((steps, got), (STEPS, model.state_dict()), rtol=0, atol=1e-4)
    error = max(float((got[name] - want).abs().max()) for name, want in model.state_dict().items())
    print(f"resumed at step {FATAL_STEP}; the weights are within {error:.1e} of one process's")


def main() -> None:
    match sys.argv[1:]:
        case []:
            unshare = ["unshare", "--user", "--map-root-user", "--net"]
            with tempfile.TemporaryDirectory() as folder:
                if subprocess.call([*unshare, sys.executable, __file__, "launch", folder]):
                    sys.exit(1)
                judge(Path(folder))
        case ["launch", folder]:
            launch(Path(folder))
        case [folder] if "RANK" in os.environ:
            worker(Path(folder))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
