"""Exports the DETR family for check.py: by both of PyTorch's exporters, at fixed and dynamic sizes.

They are RT-DETR, D-FINE, RF-DETR, Deformable DETR and Mask2Former, shrunk and with seeded random
weights. The folders are as make_models.py writes them. The exceptions:

- The TorchScript exporter has no antialiased resize, so it cannot export RF-DETR.
- At fixed sizes, it makes Deformable DETR and Mask2Former sample at a grid of doubles. onnxruntime
  cannot run that, so those two are compared with PyTorch.
- The dynamo exporter keeps the position embeddings of the size that it saw, so its dynamic models
  run at that size only.
"""

import argparse
import os
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from exports import DetrOutputs, calibrate, with_flips, write_detr
from make_models import PHOTOS, captioned, write_cases
from safetensors.torch import save_file

STAGES = {"out_features": ["stage2", "stage3", "stage4"]}
RESNET = {"embedding_size": 16, "hidden_sizes": [16, 32, 48, 64], "depths": [1, 1, 1, 1]}
DECODER = {"d_model": 32, "decoder_layers": 2, "decoder_attention_heads": 4, "num_queries": 20}
DECODER |= {"decoder_ffn_dim": 64, "num_labels": 5}
ENCODER = {"encoder_layers": 1, "encoder_attention_heads": 4, "encoder_ffn_dim": 64}
HYBRID = ENCODER | {"encoder_hidden_dim": 32, "decoder_in_channels": [32, 32, 32]}
# Frozen norms cannot be calibrated. The signal then fades, until rounding decides the result.
HYBRID |= {"freeze_backbone_batch_norms": False}
HGNET = {
    "stem_channels": [3, 16, 16],
    "stage_in_channels": [16, 16, 32, 48],
    "stage_mid_channels": [16, 16, 16, 16],
    "stage_out_channels": [16, 32, 48, 64],
    "hidden_sizes": [16, 32, 48, 64],
    "stage_num_blocks": [1, 1, 1, 1],
    "stage_numb_of_layers": [2, 2, 2, 2],
}
DINOV2 = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "patch_size": 16}
DINOV2 |= {"image_size": 128, "num_windows": 2}
SWIN = {"embed_dim": 16, "depths": [1, 2, 1, 1], "num_heads": [1, 2, 2, 4], "window_size": 2}
MASKS = {"feature_size": 32, "mask_feature_size": 32, "hidden_dim": 32, "num_attention_heads": 4}
MASKS |= {"encoder_feedforward_dim": 64, "dim_feedforward": 64, "encoder_layers": 2}
MASKS |= {"decoder_layers": 4, "num_queries": 20, "num_labels": 5}

# The model's type, its backbone's type and options, and its own options.
FAMILIES: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "rt_detr": (
        "rt_detr_resnet",
        RESNET | STAGES,
        DECODER | HYBRID | {"encoder_in_channels": [32, 48, 64]},
    ),
    "d_fine": (
        "hgnet_v2",
        HGNET | STAGES,
        DECODER | HYBRID | {"encoder_in_channels": [32, 48, 64]},
    ),
    "rf_detr": (
        "rf_detr_dinov2",
        DINOV2 | {"out_indices": [1, 2]},
        {"d_model": 32, "decoder_layers": 2, "decoder_ffn_dim": 64, "num_labels": 5}
        | {"decoder_self_attention_heads": 4, "decoder_cross_attention_heads": 4}
        | {"num_queries": 20, "group_detr": 1},
    ),
    "deformable_detr": ("resnet", RESNET | STAGES, DECODER | ENCODER),
    "mask2former": ("swin", SWIN | {"out_indices": [1, 2, 3, 4]}, MASKS),
}
WAYS = ["ts-fixed", "ts-dynamic", "dynamo-fixed", "dynamo-dynamic"]
SIZES = [(128, 128), (192, 256)]
UNEXPORTABLE = {"rf_detr-ts-fixed", "rf_detr-ts-dynamic"}
BY_PYTORCH = {"deformable_detr-ts-fixed", "mask2former-ts-fixed"}


def build(name: str, photo: torch.Tensor) -> torch.nn.Module:
    backbone, backbone_options, options = FAMILIES[name]
    backbone_config = transformers.AutoConfig.for_model(backbone, **backbone_options)
    config = transformers.AutoConfig.for_model(name, backbone_config=backbone_config, **options)
    task = "UniversalSegmentation" if name == "mask2former" else "ObjectDetection"
    torch.manual_seed(0)
    maker = getattr(transformers, f"AutoModelFor{task}")
    model = DetrOutputs(maker.from_config(config, attn_implementation="eager"))
    # As they start, the offsets and the attention's weights do not depend on the photo.
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    calibrate(model, lambda: model(with_flips(photo)))
    return model


def write_own_case(folder: Path, model: torch.nn.Module, photo: torch.Tensor) -> None:
    with torch.no_grad():
        logits, regions = model(photo[None])
    save_file({"image": photo[None].contiguous()}, folder / "case-0.inputs.safetensors")
    outputs = {"logits": logits.contiguous(), "regions": regions.contiguous()}
    save_file(outputs, folder / "case-0.outputs.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(FAMILIES)}")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in FAMILIES]:
        parser.error(f"unknown models: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    # The dynamo exporter cannot translate these checks of sizes.
    os.environ["TRANSFORMERS_DISABLE_TORCH_CHECK"] = "1"
    images = [captioned(*pair) for pair in zip(PHOTOS, SIZES, strict=False)]
    photo = torch.from_numpy(images[0])
    for name in arguments.names or FAMILIES:
        for way in arguments.ways:
            if (folder := arguments.folder / f"{name}-{way}").name in UNEXPORTABLE:
                continue
            folder.mkdir(parents=True, exist_ok=True)
            dynamo, dynamic = way.startswith("dynamo"), way.endswith("dynamic")
            model = build(name, photo)
            write_detr(model, dynamo, dynamic, folder / "model.onnx", photo)
            if folder.name in BY_PYTORCH:
                write_own_case(folder, model, photo)
            else:
                # The dynamo exporter keeps the position embeddings of the size that it saw.
                write_cases(folder, images if dynamic and not dynamo else images[:1])


if __name__ == "__main__":
    main()
