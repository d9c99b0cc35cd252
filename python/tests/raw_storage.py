"""Every way to a tensor's raw bytes. A fault is a crash, so `test_device_processes.py` runs these
in a process of their own."""

import copy
import io
import multiprocessing
import operator
import pickle

import inbounds.torch
import numpy as np
import pytest
import safetensors.torch
import torch
from inbounds.errors import ForkedError
from torch import UntypedStorage, nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.dlpack import to_dlpack as early_to_dlpack

inbounds.torch.register()
pytestmark = pytest.mark.filterwarnings("ignore:TypedStorage", "ignore:.*deprecated")
DEVICE = torch.device("inbounds", 0)
TYPES = [
    torch.float32,
    torch.half,
    torch.bfloat16,
    torch.int64,
    torch.int16,
    torch.uint8,
    torch.bool,
]


def values(device=DEVICE, dtype=torch.float32):
    images = (torch.arange(120.0) % 37 - 5).view(2, 3, 4, 5).to(dtype)
    return images.to(device, memory_format=torch.channels_last)


def assert_same(got, want, device=DEVICE):
    assert (got.device, got.stride()) == (torch.device(device), want.stride())
    assert_close(got.cpu(), want.cpu(), rtol=0, atol=0)


def reloaded(value, zipped=True, **options):
    file = io.BytesIO()
    torch.save(value, file, _use_new_zipfile_serialization=zipped)
    return torch.load(io.BytesIO(file.getvalue()), **{"weights_only": zipped} | options)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("copied", [copy.deepcopy, reloaded, lambda own: reloaded(own, False)])
def test_a_copy_keeps_values_strides_and_aliases(copied, dtype):
    original, want = values(dtype=dtype), values("cpu", dtype)
    whole, part, empty = copied([original, original[1, :, ::2], original.new_empty(0, 3)])
    assert_same(whole, want)
    assert (empty.shape, empty.device) == ((0, 3), DEVICE)
    part.fill_(1)
    assert_same(original, want)
    want[1, :, ::2] = 1
    assert_same(whole, want)


@pytest.mark.parametrize("zipped", [True, False])
def test_map_location_goes_both_ways(zipped):
    assert_same(reloaded(values(), zipped, map_location="cpu"), values(), "cpu")
    for place in ["inbounds", DEVICE, {"cpu": "inbounds:0"}, lambda own, _: own.to(device=DEVICE)]:
        assert_same(reloaded(values("cpu"), zipped, map_location=place), values())
    with pytest.raises(RuntimeError, match="device 99"):
        reloaded(values(), zipped, map_location="inbounds:99")
    with pytest.raises(TypeError, match="float64"):
        reloaded(torch.ones(2).double(), zipped, map_location=DEVICE)
    with pytest.raises(ValueError, match=str(2**40)):
        reloaded(torch.tensor([2**40]), zipped, map_location=DEVICE) + 1


def test_files(tmp_path):
    path, want = tmp_path / "file", values().contiguous()
    for zipped in (False, True):
        torch.save(want, path, _use_new_zipfile_serialization=zipped)
        assert_same(torch.load(path, mmap=zipped, weights_only=zipped), want)
    safetensors.torch.save_file({"one": want, "other": want + 1}, tmp_path / "safe")
    assert_same(safetensors.torch.load_file(tmp_path / "safe")["one"], want, "cpu")
    with pytest.raises(RuntimeError, match="share memory"):
        safetensors.torch.save({"one": want, "alias": want[1]})


@pytest.mark.parametrize(
    "copied",
    [
        copy.deepcopy,
        lambda own: pickle.loads(pickle.dumps(own)),
        lambda own: reloaded(own, weights_only=False),
    ],
)
def test_a_copied_model_trains_on(copied):
    def step(model, optimizer):
        optimizer.zero_grad()
        model(values()).square().mean().backward()
        optimizer.step()
        return model.state_dict()

    model = nn.Sequential(nn.Conv2d(3, 2, 1), nn.BatchNorm2d(2), nn.Tanh()).to(DEVICE)
    pair = model, torch.optim.Adam(model.parameters())
    step(*pair)
    twin = copied(pair)
    assert_close(step(*twin), step(*pair), rtol=0, atol=0)


@pytest.mark.skipif(not hasattr(torch.jit, "save"), reason="this PyTorch has no TorchScript")
def test_torchscript_saves_and_loads():
    model, file = nn.Conv2d(3, 2, 1).to(DEVICE), io.BytesIO()
    torch.jit.save(torch.jit.script(model), file)
    assert_same(torch.jit.load(io.BytesIO(file.getvalue()))(values()), model(values()))


def viewed(storage):
    return torch.empty(0, device=storage.device).set_(storage)


def typed(storage):
    return viewed(storage).storage()


AS_ON_THE_CPU = [
    *[len, list, bytes, copy.copy, copy.deepcopy, reloaded, viewed],
    *map(operator.methodcaller, ["clone", "cpu", "new", "tolist", "nbytes", "size"]),
    *map(operator.methodcaller, ["float", "half", "long", "byte", "bool", "is_pinned"]),
    lambda own: pickle.loads(pickle.dumps(typed(own))),
    lambda own: own.is_shared(),
    lambda own: repr(own).replace(str(own.device), "device"),
    lambda own: [own[7], own[-1], own.filename],
    lambda own: operator.setitem(own, 5, 9),
    lambda own: operator.setitem(own, slice(3, 9), 1),
    lambda own: own.fill_(3),
    lambda own: own.byteswap(torch.float32),
    lambda own: own.resize_(own.nbytes()),
    lambda own: own.copy_(values("cpu").neg().untyped_storage()),
    lambda own: own.copy_(values().neg().untyped_storage(), non_blocking=True),
    lambda own: UntypedStorage(own.nbytes()).copy_(own),
    lambda own: own.to(device="cpu", non_blocking=True),
    lambda own: own.to(device="inbounds"),
    lambda own: UntypedStorage([1, 2, 255], device=own.device),
    lambda own: UntypedStorage(device=own.device),
    lambda own: UntypedStorage(6, device=own.device.type).fill_(2),
    lambda own: torch.TypedStorage([1, -2], dtype=torch.int64, device=own.device),
    lambda own: torch.TypedStorage(3, dtype=torch.half, device=own.device).fill_(1.5),
    lambda own: [typed(own)[3], typed(own).clone(), typed(own).int(), typed(own).cpu()],
    lambda own: [reloaded(typed(own)), copy.deepcopy(typed(own)), typed(own).fill_(2)],
    lambda own: operator.setitem(typed(own), slice(2, 4), 0.5),
    lambda own: viewed(own).new(own),
    lambda own: viewed(own).set_(own, 7, (2, 3), (1, 9)).mul_(2),
    lambda own: viewed(own).set_(),
    lambda own: viewed(own).resize_(130)[:120],
    lambda own: viewed(own).resize_(2, 3),
    lambda own: viewed(own).view(torch.uint8)[3:9].add_(1),
    lambda own: viewed(own)._lazy_clone().add_(1),
    lambda own: torch.asarray(viewed(own), copy=True),
    lambda own: torch.tensor(list(viewed(own)[:3])),
    lambda own: [f"{viewed(own)[9]:.2f}", viewed(own).numpy(force=True)],
    lambda own: viewed(own).long().type(viewed(own).type()),
]


def plain(value):
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


@pytest.mark.parametrize("number", range(len(AS_ON_THE_CPU)))
def test_a_storage_behaves_as_on_the_cpu(number):
    ours, theirs = values(), values("cpu")
    got, want = (AS_ON_THE_CPU[number](own.untyped_storage()) for own in (ours, theirs))
    assert plain(got) == plain(want)
    assert_same(ours, theirs)


def packed(images, place):
    sequence = nn.utils.rnn.pack_sequence(list(images[0]))
    return sequence._replace(batch_sizes=sequence.batch_sizes.to(place))


def test_a_packed_sequence_keeps_its_sizes_on_the_cpu():
    def gradient(device):
        torch.manual_seed(0)
        layer = nn.RNN(5, 2).to(device)
        layer(packed(values(device) / 9, "cpu"))[1].sum().backward()
        return layer.weight_hh_l0.grad.cpu()

    assert_close(gradient(DEVICE), gradient("cpu"), rtol=1e-4, atol=1e-4)


REFUSED = [
    (lambda own: own.numpy(), r"\.cpu\(\)"),
    (np.asarray, r"\.cpu\(\)"),
    (np.from_dlpack, "DLPack"),
    (torch.from_dlpack, "(?i)DLPack"),
    (lambda own: torch.to_dlpack(own), "DLPack"),
    (lambda own: torch.utils.dlpack.to_dlpack(own), "DLPack"),
    (lambda own: own.__dlpack__(dl_device=(1, 0), copy=False), "DLPack"),
    (lambda own: torch.from_dlpack(early_to_dlpack(own)).cpu(), "device"),
    (lambda own: copy.deepcopy(torch.from_dlpack(early_to_dlpack(own))), "device"),
    (memoryview, "bytes-like"),
    (lambda own: torch.frombuffer(own.untyped_storage(), dtype=torch.uint8), "buffer"),
    (lambda own: own.share_memory_(), "shared between processes"),
    (lambda own: own.storage().share_memory_(), "shared between processes"),
    (lambda own: nn.Linear(1, 1, device=DEVICE).share_memory(), "shared between processes"),
    (lambda own: own.pin_memory(), "only dense CPU"),
    (lambda own: own.untyped_storage().pin_memory(), "only CPU"),
    (lambda own: own.untyped_storage().resize_(0), "resized"),
    (lambda own: own.storage().resize_(999), "resized"),
    (lambda own: own.untyped_storage()[4:8], "sliced"),
    (lambda own: own.untyped_storage()[480], "out of range"),
    (lambda own: own.untyped_storage().copy_(UntypedStorage(3)), "size"),
    (lambda own: UntypedStorage(3).copy_(own.untyped_storage()), "size"),
    (lambda own: UntypedStorage(3, device="inbounds:99"), "inbounds:99"),
    (lambda own: UntypedStorage(-3, device=DEVICE), "(?i)negative"),
    (lambda own: own.untyped_storage().double(), "float64"),
    (lambda own: own.set_(own.untyped_storage(), 1, (120,)), "out of bounds"),
    (lambda own: own.as_strided((11, 11), (11, 1)), "out of bounds"),
    (lambda own: own.set_(UntypedStorage(480)), "device"),
    (lambda own: torch.empty(0).set_(own.untyped_storage()), "device"),
    (lambda own: torch.empty(0).set_(own), "device"),
    (lambda own: own.apply_(abs), "CPU"),
    (lambda own: own.cpu().map_(own, max), "expected torch.FloatTensor"),
    (lambda own: torch.set_rng_state(own.byte()), "ByteTensor|CPU"),
    (lambda own: own.tensor_split(own.long()[0, 0, 1]), "on cpu"),
    (lambda own: nn.utils.rnn.pack_padded_sequence(own, own[0, 0, 1, :3]), "CPU"),
    (lambda own: nn.RNN(5, 2).to(DEVICE)(packed(own, DEVICE)), "must be on the CPU"),
    (lambda own: torch.choose_qparams_optimized(own.flatten(), 8, 4, 0.1, 4), "quantize a copy"),
    (lambda own: torch.fbgemm_linear_quantize_weight(own[0, 0]), "quantize a copy"),
    (lambda own: torch._saturate_weight_to_fp16(own[0, 0]), "quantize a copy"),
    (lambda own: torch._rowwise_prune(own[0, 0], own[0, 0, :, 0] > 0, torch.int32), "quantize"),
]


@pytest.mark.parametrize("number", range(len(REFUSED)))
def test_what_cannot_work_says_why(number):
    call, cause = REFUSED[number]
    tensor = values()
    with pytest.raises(Exception, match=cause):
        call(tensor)
    assert_same(tensor, values("cpu"))


def test_no_method_of_a_storage_crashes():
    """Whatever methods this PyTorch has. Most private ones crash anywhere if they are misused."""
    private = ["_share_fd_cpu_", "_share_filename_cpu_", "_share_cuda_", "_shared_incref"]
    private += ["_shared_decref", "_get_shared_fd", "_resize_with_addr_", "_swap_data_ptr_"]
    called = 0
    for make in (torch.Tensor.untyped_storage, torch.Tensor.storage):
        for name in [name for name in dir(make(values())) if name[0] != "_" or name in private]:
            other = make(values())
            for arguments in [(), (4,), (4, 4), (other,), (torch.half,)]:
                tensor = values()[:1, :1, :1].clone()
                try:
                    getattr(make(tensor), name)(*arguments)
                    called += 1
                except Exception:
                    pass
                assert len(tensor.cpu().flatten()) == 5, name
    assert called > 40


def test_dlpack_exports_a_copy_on_request():
    assert_same(torch.from_dlpack(values().__dlpack__(dl_device=(1, 0))), values(), "cpu")
    assert_same(torch.from_dlpack(torch.to_dlpack(values("cpu"))), values(), "cpu")
    assert_same(torch.from_dlpack(values("cpu"), device=DEVICE), values())


def test_pinning_changes_nothing():
    assert_same(values("cpu").pin_memory().to(DEVICE, non_blocking=True), values())
    assert_same(values().to("cpu", non_blocking=True), values(), "cpu")
    assert values("cpu").untyped_storage().pin_memory().tolist() == list(values().untyped_storage())


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("pinned", [False, True])
def test_a_loader_feeds_an_open_device(workers, pinned):
    want = values().flatten(0, 1)
    loader = DataLoader(TensorDataset(want.cpu()), 4, num_workers=workers, pin_memory=pinned)
    assert_close(torch.cat([batch.to(DEVICE, non_blocking=True) for [batch] in loader]), want)


@pytest.mark.parametrize("batch", [None, 2])
def test_a_forked_worker_cannot_use_the_device_and_says_so(batch):
    loader = DataLoader(
        TensorDataset(values()), batch, num_workers=1, multiprocessing_context="fork"
    )
    with pytest.raises(ForkedError):
        list(loader)


def test_a_forked_child_may_drop_tensors_and_use_the_cpu():
    def child(tensors):
        tensors.clear()
        torch.manual_seed(0)
        assert copy.deepcopy(torch.ones(2)).sum() == 2
        for call in (torch.inbounds.synchronize, torch.inbounds.memory_allocated, values):
            with pytest.raises(ForkedError):
                call()

    process = multiprocessing.get_context("fork").Process(target=child, args=([values() + 1],))
    process.start()
    process.join()
    assert process.exitcode == 0


def test_a_spawned_worker_gets_copies_and_sends_copies_back():
    data = TensorDataset(values())
    loader = DataLoader(data, 2, num_workers=1, multiprocessing_context="spawn")
    [[batch]] = loader
    assert_close(batch, values())
