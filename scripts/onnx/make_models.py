"""Exports real ONNX models, with inputs and onnxruntime's results, for check.py.

They are torchvision's Faster R-CNN, Mask R-CNN, RetinaNet, FCN, DeepLabV3, MobileNetV3 and
ResNet-50; YOLO11n and YOLO26n, upright and oriented, with and without NMS; RT-DETR; the PP-OCR
text detector; DINOv2-small and DETR. The last three are trained: the text detector comes with
rapidocr, and the other two are downloaded from Hugging Face. The rest have seeded random weights.

Random weights make near ties in NMS, which rounding decides. So each photo is shifted until
onnxruntime agrees with itself under noise of 1e-6.

Each goes to FOLDER/NAME/ as model.onnx, case-K.inputs.safetensors and case-K.outputs.safetensors.
The YOLO files are under the AGPL, so keep FOLDER out of version control. The packages that this
needs are in requirements.txt.
"""

import argparse
import shutil
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from check import Tensors, compare
from exports import Size, all_exports
from PIL import Image, ImageDraw
from safetensors.numpy import save_file

PHOTOS = sorted((Path(__file__).resolve().parents[2] / "examples/assets").glob("*.png"))


def pixels(photo: Image.Image) -> np.ndarray:
    return np.asarray(photo.convert("RGB"), np.float32).transpose(2, 0, 1) / 255


def captioned(path: Path, size: Size) -> np.ndarray:
    """A photo at `size`, with words on it for the text detector to find."""
    photo = Image.open(path).convert("RGB").resize(size[::-1])
    ImageDraw.Draw(photo).text((8, 8), "Always in bounds", "white", font_size=size[0] // 10)
    return pixels(photo)


def run(session: onnxruntime.InferenceSession, image: np.ndarray) -> tuple[Tensors, Tensors]:
    (port,) = session.get_inputs()
    names = [output.name for output in session.get_outputs()]
    dtype = np.float16 if port.type == "tensor(float16)" else np.float32
    inputs = {
        port.name: np.ascontiguousarray(image[None] if len(port.shape) == 4 else image, dtype)
    }
    return inputs, dict(zip(names, session.run(names, inputs), strict=True))


def steady_case(
    session: onnxruntime.InferenceSession, image: np.ndarray
) -> tuple[Tensors, Tensors]:
    """Shifts the photo until onnxruntime agrees with itself under noise the size of rounding."""
    random = np.random.default_rng(0)
    for shift in range(20):
        shifted = np.roll(image, shift, axis=2)
        inputs, outputs = run(session, shifted)
        noisy = (shifted + random.normal(0, 1e-6, image.shape) for _ in range(3))
        if all(compare(run(session, other)[1], outputs)[0] for other in noisy):
            return inputs, outputs
        print(f"rounding decides the result at a shift of {shift} pixels; trying the next")
    raise SystemExit("error: onnxruntime does not agree with itself on this model")


def write_cases(folder: Path, images: list[np.ndarray]) -> None:
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    for number, image in enumerate(images):
        inputs, outputs = steady_case(session, image)
        save_file(inputs, folder / f"case-{number}.inputs.safetensors")
        save_file(outputs, folder / f"case-{number}.outputs.safetensors")
        print(folder.name, number, {name: value.shape for name, value in outputs.items()})


def add_own_model(folder: Path, model: Path, photos: list[Path]) -> None:
    """A trained model of your own, on each photo at another size, and on a blank one."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(model, folder / "model.onnx")
    images = []
    for number, path in enumerate(photos):
        photo = Image.open(path)
        scale = 0.83**number
        images.append(pixels(photo.resize([round(side * scale) for side in photo.size])))
    write_cases(folder, [*images, np.zeros_like(images[-1])])


def main() -> None:
    exports = all_exports()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(exports)}")
    parser.add_argument("--own", type=Path, help="instead, add this model, whose input is an image")
    parser.add_argument("--photos", type=Path, nargs="+", default=PHOTOS, help="for --own")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in exports]:
        parser.error(f"unknown models: {', '.join(unknown)}")
    if arguments.own:
        add_own_model(arguments.folder / arguments.own.stem, arguments.own, arguments.photos)
        return
    warnings.simplefilter("ignore")
    for name in arguments.names or exports:
        folder = arguments.folder.resolve() / name
        folder.mkdir(parents=True, exist_ok=True)
        images = [captioned(*pair) for pair in zip(PHOTOS, exports[name].sizes, strict=False)]
        torch.manual_seed(0)
        exports[name].write(folder / "model.onnx", torch.from_numpy(images[0]))
        write_cases(folder, images)


if __name__ == "__main__":
    main()
