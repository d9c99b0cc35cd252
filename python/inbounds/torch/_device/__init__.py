"""The PyTorch device. `register` describes it for users; this is for those who work on it.

PyTorch keeps sizes, strides and aliasing. Each storage has a made-up address and a `Cell`
(`_tensors`). A cell holds one immutable array of the library's, which is row-major in the shape of
the tensor that wrote it.

- The modules in `_MODULES` register their kernels as they are imported. What else one must change
  in PyTorch, it does in its function `install`.
- `@kernel` (`_registry`) registers a function, which also serves the in-place and `out=` forms. It
  returns `NotImplemented` to get PyTorch's decomposition, or else the CPU (`_fallback`). It calls
  `refuse()` for bad arguments, so that the CPU raises PyTorch's own error.
- An elementwise operator is one line of `_pointwise`.
- A kernel that makes integers gives bounds on them (`_dtypes`). A kernel that takes indices checks
  them with `outside` before the library sees them. So no fault travels on with the data.
- Only `_private` uses PyTorch's private functions.
- The bindings use two hidden, unstable modules of the crate beside its public API: `primitives`
  (strided views and single shader functions) and `passes` (the passes of layers, with no graph).

Check a new kernel with `scripts/python/opinfo.py NAME`.
"""

import importlib
import threading

import torch

_MODULES = (
    "_views",
    "_copies",
    "_pointwise",
    "_reductions",
    "_sorting",
    "_arranging",
    "_indexing",
    "_factories",
    "_recurrent",
    "_autocast",
    "_convolution",
    "_products",
    "_attention",
    "_softmax",
    "_norms",
    "_pools",
    "_sampling",
    "_losses",
    "_optimizers",
    "_torchvision",
    "_transformers",
    "_storage",
    "_accelerator",
    "_sync_batch_norm",
    *(["_distributed"] if torch.distributed.is_available() else []),
)

_registering = threading.Lock()
_is_registered = False


def register() -> None:
    """Makes `"inbounds"` a PyTorch device, and adds the module `torch.inbounds`.

        inbounds.torch.register()
        model = model.to("inbounds")

    It opens no GPU, and a second call does nothing. Nothing else registers the device. For
    mmdetection, also call `inbounds.compat.install()`.

    It has run on PyTorch 2.10, 2.13 and 2.16. It needs some of PyTorch's private functions, and
    PyTorch's one slot for such a device. If those functions differ, or another package has the
    slot, this call raises `UnsupportedError`.

    Errors
        - A label or an index out of range is an `InvalidIndexError`, which is an `IndexError`. It
          comes from the call that got it, and changes nothing, so the next step runs.
        - So is a ROI whose image does not exist. mmcv's `roi_pool` and its rotated or max
          `roi_align` give zeros and a warning instead.
        - NMS drops a box that is not finite. torchvision's `batched_nms` adds the largest
          coordinate to every box, so there one NaN may drop them all, with a warning.
          `inbounds.compat.install(torchvision=True)` prevents that.
        - An exhausted memory budget is a `torch.OutOfMemoryError`. A smaller batch then works.

    Types
        - `float32` is native. Subnormal results may be 0.
        - `float16` and `bfloat16` are computed in f32, and rounded after each operator. They take
          four bytes, so they save no memory.
        - `bool`, `uint8`, `int8` and `int16` are held in 32 bits, and wrap as on the CPU.
        - `int32` and `int64` are held in 32 bits. A value that does not fit is an
          `InvalidDataError`, whether it comes from an upload, a scalar, arithmetic or a cast. So is
          a cast of NaN.
        - `float64`, complex and all other types are a `TypeError`, as on MPS, or an
          `UnsupportedError` where promotion leads to one. `x.to("inbounds", torch.float32)`
          converts on the way.

    Tensors
        - Views, strides, `channels_last`, in-place calls, `out=`, type promotion and indexing
          behave as on the CPU. An input that overlaps its output is read first, where the CPU may
          raise.
        - A tensor has at most 8 dimensions and 2³¹ − 1 elements, and is not sparse.
        - A clone, a view and `channels_last` move no data. A write to part of a tensor copies all
          of its storage, so fill a large tensor in few steps.
        - The host keeps bounds on every tensor of integers, so the checks on indices and overflow
          seldom wait for the device. They do wait after a cast from floats.

    Random numbers
        Their seeds come from the CPU's generator, so they follow `torch.manual_seed`. `randperm`
        and `randint` give the CPU's own numbers. `rand`, `randn` and dropout do not, and they leave
        the generator in another state than the CPU would. For `generator=`, pass one of the CPU;
        `torch.Generator("inbounds")` is an error.

    Autocast
        Under `torch.autocast("inbounds")`, convolutions, matrix products and attention may multiply
        in f16, as with `INBOUNDS_PRECISION=f16`, and so may their gradients. Their results stay
        `float32`. With `dtype=torch.bfloat16` they stay in f32, since f16 lacks that range.
        `GradScaler` works.

    Operators
        These run on the library's own kernels, forward and backward:

        - elementwise functions, reductions, sorting and indexing;
        - convolutions in one to three dimensions, matrix products and
          `scaled_dot_product_attention`;
        - norms, softmax, embeddings, pools, every mode of `interpolate`, and 2-D `grid_sample`;
        - cross-entropy, NLL, MSE, smooth L1, Huber and binary cross-entropy;
        - the steps of `SGD`, `Adam` and `AdamW`, in the fewest launches with `fused=True`;
        - torchvision's operators, `inbounds.torch.ops`, and mmcv's NMS, average `roi_align` and
          deformable operators.

        Attention with dropout stores its weights, as PyTorch's plain form does. Without dropout it
        has no second derivative. The gradients of attention, `grid_sample`, and the deformable and
        position-sensitive operators run their forward pass again. `TransformerEncoder` never skips
        padding, so in `eval` mode the padded positions are not 0.

    Fallbacks
        Other operators run by PyTorch's decompositions, or else on the CPU, with one warning that
        names the operator. `INBOUNDS_TORCH_FALLBACK=error` makes a run on the CPU an
        `UnsupportedError`; the default is `warn`. Among those that run on the CPU are matrix
        factorisations, most special functions, `median`, `kthvalue`, `cummax`, `searchsorted`,
        `histc`, `multinomial`, `embedding_bag`, `ctc_loss`, convolutions of integers, bilinear
        resizing of `uint8`, 3-D `grid_sample`, and the gradients of `cdist` and `weight_norm`.

    Saving, copying and sharing
        - The device's memory has no address, so `data_ptr()` only tells aliases apart. Never pass
          it to compiled code.
        - `deepcopy`, `torch.save` and `torch.load` keep strides and aliases. `weights_only`, `mmap`
          and `map_location` work. So do `pickle`, safetensors, `tolist`, printing and
          `numpy(force=True)`.
        - A storage's methods work on a copy on the host. Slicing or resizing a storage is an error,
          so FSDP does not run.
        - `numpy()` and DLPack raise an error that asks for `.cpu()`. `__dlpack__(dl_device=(1, 0))`
          exports a copy.
        - `share_memory_` is an error. A `multiprocessing` queue sends a copy.
        - `pin_memory()`, `DataLoader(pin_memory=True)` and `non_blocking=True` work, and pin
          nothing. `torch.empty(pin_memory=True)` is an error without CUDA.
        - A `DataLoader`'s forked workers must keep to the CPU, or the loop gets `ForkedError`.
          Spawned workers may use the device.

    Several processes and machines
        Call `torch.distributed.init_process_group("inbounds")`, and start the script with
        `torchrun`. The group has gloo's collectives, `send` and `recv`, for tensors of the device
        and of the CPU. `DistributedDataParallel` works, with `find_unused_parameters`,
        `static_graph` and communication hooks. An asynchronous collective's results arrive with its
        `wait` or its future.

        Each collective reads its tensors back and uploads its results, and `SyncBatchNorm` waits
        for the device in each layer. Where steps are short, take a larger batch, or accumulate
        gradients under `no_sync`. `nn.DataParallel` is an error.

    Other effects and limits
        - Every backward pass, on any device, runs on the thread that calls it.
        - `pin_memory()` gives a plain copy, even beside CUDA, unless it names a CUDA device.
        - There are no events, and a stream does nothing. Time work up to
          `torch.inbounds.synchronize`.
        - `torch.jit.trace` needs `check_trace=False`.
        - transformers makes RT-DETR's position embeddings on the host, since it uses `float64`.
    """
    global _is_registered
    with _registering:
        if _is_registered:
            return
        from . import _devices, _module, _private, _registry

        _private.claim_device(_devices.NAME, _module)
        modules = [importlib.import_module(f"{__name__}.{name}") for name in _MODULES]
        _registry.install()
        for module in modules:
            if hasattr(module, "install"):
                module.install()
        _is_registered = True
