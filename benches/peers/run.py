#!/usr/bin/env python3
"""Compares inbounds with other portable GPU libraries on one adapter. See docs/benchmarks.md."""

import argparse
import subprocess
import sys
from pathlib import Path

import install
import models
from layers import read_layers

USUAL_SUITES = ["core", "systems", "resnet", "startup", "roi", "sampling", "crf", "onnx"]
# These build the wheel.
SUITES = [*USUAL_SUITES, "python", "training"]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--suites",
        nargs="+",
        choices=SUITES,
        help="default: all but python and training; none with --layers",
    )
    names = [layer.name for layer in read_layers()]
    add("--layers", nargs="+", choices=names, default=[], metavar="NAME", help=", ".join(names))
    add(
        "--peers", nargs="*", choices=list(install.PEERS), help="default: all that suit the machine"
    )
    add("--models", type=Path, metavar="DIR", help="for onnx: what make_models.py has written")
    add("--exports", nargs="+", choices=models.EXPORTS, help="those of --models (default: all)")
    add("--faster-rcnn", type=Path, metavar="DIR", help="for onnx: one from make_models.py --own")
    add("--rounds", type=positive, default=5, help="turns that each side takes (default: 5)")
    add("--timeout", type=positive, default=180, help="seconds to wait for a side (default: 180)")
    home = install.ROOT / "target" / "peers"
    add("--out", type=Path, default=home / "results", help="default: target/peers/results")
    add("--venv", type=Path, default=home / "venv", help="default: target/peers/venv")
    add("--worker", type=Path, help="a build of benches/worker, to use instead of building one")
    add("--no-install", action="store_true", help="use this Python and its packages as they are")
    options = parser.parse_args()
    if options.exports and not options.models:
        parser.error("--exports needs --models")
    try:
        exports = options.exports or models.EXPORTS
        options.models = models.folders(options.models, options.faster_rcnn, exports)
    except FileNotFoundError as error:
        parser.error(str(error))
    if options.suites and "onnx" in options.suites and not options.models:
        parser.error("the suite onnx needs --models or --faster-rcnn")
    if options.suites is None:
        options.suites = [] if options.layers else USUAL_SUITES
    if options.peers is None:
        options.peers = install.suitable_peers(options.suites + options.layers)
    if options.worker and not options.worker.is_file():
        parser.error(f"--worker: {options.worker} is not a file")
    return options


def main() -> int:
    options = parse()
    if not options.no_install:
        python = install.prepare_venv(options.venv, options.peers)
        return subprocess.call([python, __file__, *sys.argv[1:], "--no-install"])

    # Only now are the packages there that this needs.
    from compare import compare

    options.worker = (options.worker or install.build_worker()).resolve()
    return compare(options)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
