#!/usr/bin/env python3
"""Compares inbounds with other libraries, on the adapter that inbounds chooses.

It needs Python 3.11 or later. It installs pinned versions of the peers into a virtual
environment, and builds benches/worker. WGPU_BACKEND and WGPU_ADAPTER_NAME choose another adapter.
For lavapipe on Mesa 26, put scripts/with-mesa26.sh before the command. Use an idle machine.

suites:
  core, systems  the convolution layers of benches/layers.csv, forward and both gradients
  resnet         ResNet-18 at 224×224
  startup        its first result in a new process
  roi            roi_pool and roi_align
  sampling       grid_sample, deform_conv2d, deformable_attention, ps_roi_align and ps_roi_pool
  crf            the dense CRF
  onnx           whole models, from --models and --faster-rcnn
  python         the Python package's stand-ins, against their originals
  training       a training step of ResNet-18 on the PyTorch device

The ONNX models are not in the repository. With the packages of scripts/onnx/requirements.txt:
  python3 scripts/onnx/make_models.py models text_detector yolo11n resnet50 dinov2_small rt_detr_r18
  python3 scripts/onnx/make_models.py models --own my_rcnn.onnx --photos photo.jpg
  python3 benches/peers/run.py --suites onnx --models models --faster-rcnn models/my_rcnn
With no Faster R-CNN of your own, make faster_rcnn_fpn and give its folder.

files in --out, from which those of the run before move into a subfolder:
  results.md    the tables, ending with the targets; they are printed too
  results.png   the ratios as a chart, if any peer ran
  results.json  each round's time and each result's error, rewritten after each case
  SIDE.log      what each side printed

A peer that is wrong, fails, hangs or cannot be installed is listed under "Left out", and the rest
go on. The exit status is 1 if a result of inbounds was wrong or missing. A missed target does not
change it. measure.py has the method, cases.py the work, and side_*.py each peer's settings.
"""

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
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add(
        "--suites",
        nargs="+",
        choices=SUITES,
        metavar="NAME",
        help="default: all but python and training; none with --layers",
    )
    names = [layer.name for layer in read_layers()]
    add("--layers", nargs="+", choices=names, default=[], metavar="NAME", help=", ".join(names))
    add(
        "--peers",
        nargs="*",
        choices=list(install.PEERS),
        metavar="NAME",
        help=f"{', '.join(install.PEERS)}. Default: those that the suites need. Outside the suite "
        "roi, torch comes only on a Mac or where there is an nvidia-smi",
    )
    add("--models", type=Path, metavar="DIR", help="for onnx: what make_models.py has written")
    add(
        "--exports",
        nargs="+",
        choices=models.EXPORTS,
        metavar="NAME",
        help=f"only these of --models: {', '.join(models.EXPORTS)}. The others need not be there",
    )
    add("--faster-rcnn", type=Path, metavar="DIR", help="for onnx: one from make_models.py --own")
    add("--rounds", type=positive, default=5, help="timed turns for each side (default: 5)")
    add("--timeout", type=positive, default=180, help="seconds to wait for a side (default: 180)")
    home = install.ROOT / "target" / "peers"
    add("--out", type=Path, default=home / "results", help="default: target/peers/results")
    add("--venv", type=Path, default=home / "venv", help="default: target/peers/venv")
    add("--worker", type=Path, help="a worker built by `cargo bench --bench worker --no-run`")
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
