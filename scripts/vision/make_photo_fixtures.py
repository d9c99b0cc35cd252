"""Writes the small pictures that the tests compare with other libraries' work."""

import argparse
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image

COLOURS = [[220, 30, 30], [30, 200, 60], [40, 60, 210], [230, 220, 90]]
# Width and height: smaller, larger, and one of each.
SIZES = [(13, 9), (45, 31), (7, 40)]


def write_formats(folder: Path) -> None:
    """Four coloured quarters, in ways that the `image` crate cannot save."""
    quarters = np.array(COLOURS, np.uint8).reshape(2, 2, 3).repeat(16, 0).repeat(32, 1)
    photo = Image.fromarray(quarters)
    photo.save(folder / "lossy.webp", quality=98)
    photo.quantize(4).save(folder / "palette.bmp")
    photo.quantize(4).save(folder / "palette.tif", compression="tiff_lzw")
    zipped = {"compression": "zlib"}
    tifffile.imwrite(folder / "jpeg.tif", quarters, compression="jpeg", tile=(16, 16))
    tifffile.imwrite(folder / "big.tif", quarters, bigtiff=True, **zipped)
    planes = quarters.transpose(2, 0, 1)
    tifffile.imwrite(folder / "planes.tif", planes, photometric="rgb", **zipped)
    tifffile.imwrite(
        folder / "planar-tiles.tif", planes, photometric="rgb", tile=(48, 48), **zipped
    )
    tifffile.imwrite(folder / "wide.tif", quarters * np.uint32(0x01010101), **zipped)
    faint = np.array([[[0, 20, 51, 51]]], np.uint8)
    tifffile.imwrite(folder / "premultiplied.tif", faint, photometric="rgb", extrasamples=[1])
    tifffile.imwrite(folder / "bands.tif", faint[..., :2], planarconfig="contig", extrasamples=[0])
    tifffile.imwrite(folder / "signed.tif", np.array([[-1000, 0, 1550]], np.int16))
    tifffile.imwrite(folder / "float.tif", np.array([[0, 0.4, 1]], np.float32))
    Image.fromarray(np.array([[[9, 255], [0, 0]]], np.uint8)).save(folder / "alpha.tif")


def write_resized(folder: Path) -> None:
    noise = np.random.default_rng(1).integers(0, 256, (17, 29, 3), np.uint8)
    Image.fromarray(noise).save(folder / "noise.png")
    Image.fromarray(noise).save(folder / "noise.jpg", quality=95, progressive=True)
    for size in SIZES:
        name = "x".join(map(str, size))
        Image.fromarray(cv2.resize(noise, size)).save(folder / f"opencv-{name}.png")
        smooth = Image.fromarray(noise).resize(size, Image.Resampling.BILINEAR)
        smooth.save(folder / f"pillow-{name}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="tests/suite/vision/files")
    folder = parser.parse_args().folder
    write_formats(folder)
    write_resized(folder)


if __name__ == "__main__":
    main()
