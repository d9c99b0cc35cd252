"""Exports tiny transformers in each way that PyTorch writes them, for check.py.

They are ViT, Swin, BERT, GPT-2, Llama, nn.MultiheadAttention, packed attention as in timm, and
the norms. Each is exported by both of PyTorch's exporters, with eager and with sdpa attention,
and has seeded random weights. The folders are as make_models.py writes them.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import transformers
from safetensors.numpy import save_file
from torch import nn

Tensors = dict[str, torch.Tensor]
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"intermediate_size": 64}


@dataclass(frozen=True)
class Family:
    """`build` takes "eager" or "sdpa". `inputs` takes 0 or 1, which differ in the `free` axes."""

    build: Callable[[str], nn.Module]
    inputs: Callable[[int], Tensors]
    free: list[int]


class Hidden(nn.Module):
    """A model of the transformers package, which gives only its last hidden state."""

    def __init__(self, name: str, attention: str, **options: object) -> None:
        super().__init__()
        config = transformers.AutoConfig.for_model(name, **options)
        self.model = transformers.AutoModel.from_config(config, attn_implementation=attention)

    def forward(self, x: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        options = {} if mask is None else {"attention_mask": mask}
        return self.model(x, **options).last_hidden_state


class Layers(nn.Module):
    """Self-attention and cross-attention by nn.MultiheadAttention, as in DETR's decoder."""

    def __init__(self, attention: str) -> None:
        super().__init__()
        self.is_eager = attention == "eager"
        self.attentions = nn.ModuleList(nn.MultiheadAttention(32, 4) for _ in range(2))
        self.norms = nn.ModuleList([nn.LayerNorm(32), nn.RMSNorm(32)])
        self.feed = nn.Sequential(nn.Linear(32, 64), nn.GELU("tanh"), nn.Linear(64, 32))

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        memory = x.transpose(0, 1)
        options = {"key_padding_mask": mask == 0, "need_weights": self.is_eager}
        y = self.norms[0](memory + self.attentions[0](memory, memory, memory, **options)[0])
        y = y + self.attentions[1](y, memory, memory, need_weights=self.is_eager)[0]
        y = y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-6) * self.norms[1].weight
        return y + self.feed(y)


class Packed(nn.Module):
    """Attention whose queries, keys and values come from one layer, as in timm."""

    def __init__(self, attention: str) -> None:
        super().__init__()
        self.is_eager = attention == "eager"
        self.norm, self.qkv, self.out = nn.LayerNorm(32), nn.Linear(32, 96), nn.Linear(32, 32)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, length, _ = x.shape
        qkv = self.qkv(self.norm(x)).reshape(batch, length, 3, 4, 8).permute(2, 0, 3, 1, 4)
        q, k, v = qkv.unbind(0)
        if self.is_eager:
            y = (q * 8**-0.5 @ k.transpose(-2, -1)).softmax(-1) @ v
        else:
            y = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x + self.out(y.transpose(1, 2).reshape(batch, length, 32))


class Norms(nn.Module):
    """The norms of convolutional networks."""

    def __init__(self, _attention: str) -> None:
        super().__init__()
        self.norms = nn.Sequential(nn.GroupNorm(2, 6), nn.InstanceNorm2d(6, affine=True))
        self.weight, self.bias = nn.Parameter(torch.ones(6)), nn.Parameter(torch.zeros(6))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.norms(x)
        # ConvNeXt's and SAM's layer norm over the channels.
        mean = x.mean(1, keepdim=True)
        x = (x - mean) / torch.sqrt((x - mean).pow(2).mean(1, keepdim=True) + 1e-6)
        return self.weight[:, None, None] * x + self.bias[:, None, None]


def padded(x: torch.Tensor) -> Tensors:
    lengths = torch.arange(len(x)) + 3
    return {"x": x, "mask": (torch.arange(x.shape[1]) < lengths[:, None]).long()}


def images(case: int) -> Tensors:
    return {"x": torch.randn(2 + case, 3, 32, 32)}


def words(case: int) -> Tensors:
    return padded(torch.randint(50, (2 + case, 7 + 4 * case)))


def hidden(name: str, **options: object) -> Callable[[str], nn.Module]:
    return lambda attention: Hidden(name, attention, **options)


SWIN = {"embed_dim": 16, "depths": [2], "num_heads": [2], "window_size": 4}
TEXT = {"vocab_size": 50, "use_cache": False, "bos_token_id": 0, "eos_token_id": 1}
FAMILIES = {
    "vit": Family(hidden("vit", **SIZES, image_size=32, patch_size=8), images, [0]),
    # The exporters cannot free the sizes of these two.
    "swin": Family(hidden("swin", **SWIN, image_size=32, patch_size=4), images, []),
    "layers": Family(Layers, lambda _case: padded(torch.randn(2, 7, 32)), []),
    "bert": Family(hidden("bert", **SIZES, vocab_size=50), words, [0, 1]),
    "gpt2": Family(hidden("gpt2", **SIZES, **TEXT), words, [0, 1]),
    "llama": Family(hidden("llama", **SIZES, **TEXT, num_key_value_heads=2), words, [0, 1]),
    "packed": Family(Packed, lambda case: {"x": torch.randn(2 + case, 7 + case, 32)}, [0, 1]),
    "norms": Family(Norms, lambda case: {"x": torch.randn(2 + case, 6, 9 + case, 5)}, [0, 2]),
}
# The exporter, the opset, the attention and the sizes.
WAYS = [
    "ts-14-eager-dynamic",
    "ts-14-sdpa-fixed",
    "ts-17-sdpa-dynamic",
    "dynamo-18-eager-fixed",
    "dynamo-20-sdpa-dynamic",
]
# The exporter itself fails on these.
UNEXPORTABLE = {"swin-dynamo-20-sdpa-dynamic"}


def write(folder: Path, family: Family, way: str) -> None:
    exporter, opset, attention, sizes = way.split("-")
    torch.manual_seed(0)
    model = family.build(attention).eval()
    # As they start, biases are 0 and gains are 1, which exporters leave out.
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    free = dict(zip(family.free, ["batch", "length"], strict=False)) if sizes == "dynamic" else {}
    cases = [family.inputs(case) for case in range(2 if free else 1)]
    options: dict[str, Any] = {"dynamic_axes": dict.fromkeys(cases[0], free)}
    if exporter == "dynamo":
        options = {"dynamic_shapes": dict.fromkeys(cases[0], free or None), "external_data": False}
    options |= {"input_names": list(cases[0]), "output_names": ["y"], "opset_version": int(opset)}
    folder.mkdir(parents=True, exist_ok=True)
    path, example = folder / "model.onnx", tuple(cases[0].values())
    torch.onnx.export(model, example, path, dynamo=exporter == "dynamo", verbose=False, **options)
    session = onnxruntime.InferenceSession(path)
    for number, case in enumerate(cases):
        inputs = {name: value.numpy() for name, value in case.items()}
        save_file(inputs, folder / f"case-{number}.inputs.safetensors")
        outputs = {"y": session.run(["y"], inputs)[0]}
        save_file(outputs, folder / f"case-{number}.outputs.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(FAMILIES)}")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in FAMILIES]:
        parser.error(f"unknown models: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    for name in arguments.names or FAMILIES:
        for way in WAYS:
            if (model := f"{name}-{way}") not in UNEXPORTABLE:
                write(arguments.folder / model, FAMILIES[name], way)
                print(model, flush=True)


if __name__ == "__main__":
    main()
