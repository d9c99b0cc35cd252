"""The layer shapes of benches/layers.csv."""

import csv
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Layer:
    name: str
    suite: str
    images: int
    channels: int
    height: int
    width: int
    filters: int
    kernel_height: int
    kernel_width: int
    stride: int
    pad_height: int
    pad_width: int
    groups: int
    transposed: int


def read_layers() -> list[Layer]:
    path = Path(__file__).resolve().parents[1] / "layers.csv"
    with path.open(newline="", encoding="utf-8-sig") as file:
        return [
            Layer(row.pop("name"), row.pop("suite"), **{k: int(v) for k, v in row.items()})
            for row in csv.DictReader(file)
        ]
