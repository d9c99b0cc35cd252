"""Compiles shaders/cuda/*.cu to PTX with NVRTC. Run it through scripts/ptx.sh."""

import argparse
import ctypes
import sys
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "shaders" / "cuda"
# Maxwell: the driver compiles this PTX for that card or any later one.
OPTIONS = [b"--gpu-architecture=compute_50", b"--std=c++17"]


def strings(values: list[bytes]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(values))(*values)


def fetch(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> str:
    size = ctypes.c_size_t()
    if nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size)) == 0:
        text = ctypes.create_string_buffer(size.value)
        if nvrtc[f"nvrtcGet{what}"](program, text) == 0:
            return text.value.decode()
    sys.exit(f"NVRTC gave no {what}")


def compile_source(nvrtc: ctypes.CDLL, source: Path) -> str:
    headers = sorted(SOURCES.glob("*.cuh"))
    program = ctypes.c_void_p()
    status = nvrtc.nvrtcCreateProgram(
        ctypes.byref(program),
        source.read_bytes(),
        source.name.encode(),
        len(headers),
        strings([header.read_bytes() for header in headers]),
        strings([header.name.encode() for header in headers]),
    )
    status = status or nvrtc.nvrtcCompileProgram(program, len(OPTIONS), strings(OPTIONS))
    log = fetch(nvrtc, program, "ProgramLog").strip()
    if status or log:
        sys.exit(f"{source.name} does not compile cleanly (status {status}):\n{log}")
    return fetch(nvrtc, program, "PTX").rstrip() + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nvrtc", help="the path of libnvrtc.so.12")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if PTX is stale")
    arguments = parser.parse_args()
    nvrtc = ctypes.CDLL(arguments.nvrtc)
    for source in sorted(SOURCES.glob("*.cu")):
        ptx, path = compile_source(nvrtc, source), source.with_suffix(".ptx")
        if path.exists() and path.read_text() == ptx:
            print(f"{path.name} is current")
        elif arguments.check:
            sys.exit(f"{path.name} is stale: run scripts/ptx.sh and commit the result")
        else:
            path.write_text(ptx)
            print(f"wrote {path.name}")


if __name__ == "__main__":
    main()
