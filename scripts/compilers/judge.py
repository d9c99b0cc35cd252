"""Runs the compilers on a dump of the kernels, and judges them. Run it through compilers.sh."""

import os
import re
import struct
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path

HERE = Path(__file__).resolve().parent
# It has the tools, and the dump in `shaders`.
WORK = Path(sys.argv[1])
FXC_SECONDS = 5
# Of a process that compiles one batch of files, or replays the cases.
TIMEOUT_SECONDS = 900
BATCH = 24


@dataclass
class Outcome:
    ok: bool
    messages: str
    figures: dict[str, float] = field(default_factory=dict)


@dataclass
class Waiver:
    """An entry of exceptions.toml, which describes its keys."""

    check: str
    error: str
    reason: str
    variants: list[str] = field(default_factory=list)
    replace: list[list[str]] = field(default_factory=list)
    strip_layout: str = ""

    def without_cause(self, file: Path) -> Path:
        copy = file.with_name(f"mended-{file.name}")
        code = file.read_bytes()
        for pattern, replacement in self.replace:
            code = re.sub(pattern.encode(), replacement.encode(), code)
        copy.write_bytes(without_layout(code, self.strip_layout) if self.strip_layout else code)
        return copy


def matches(pattern: str, variant: str) -> bool:
    """Whether `variant` has the kernel and every constant that `pattern` names."""
    return set(pattern.split()) <= set(variant.split())


def is_for_software(variant: str) -> bool:
    """Only software drivers are given the variants for subgroups of 4 or 8."""
    return matches("subgroup_size=4", variant) or matches("subgroup_size=8", variant)


def without_layout(spirv: bytes, storage_class: str) -> bytes:
    """Drops the ArrayStride and Offset of the types in one storage class."""
    array, structure, pointer, decorate, member_decorate = 28, 30, 32, 71, 72
    array_stride, offset = 6, 35
    wanted = {"Workgroup": 4, "Function": 7}[storage_class]
    words = struct.unpack(f"<{len(spirv) // 4}I", spirv)
    instructions, at = [], 5
    while at < len(words):
        instructions.append(words[at : at + (words[at] >> 16)])
        at += words[at] >> 16
    reached: set[int] = set()
    # A type is declared before those that use it.
    for head, *operands in reversed(instructions):
        if head & 0xFFFF == pointer and operands[1] == wanted:
            reached.add(operands[2])
        elif head & 0xFFFF in (array, structure) and operands[0] in reached:
            reached.update(operands[1:])
    kept = list(words[:5])
    for head, *operands in instructions:
        is_stride = head & 0xFFFF == decorate and operands[1] == array_stride
        is_offset = head & 0xFFFF == member_decorate and operands[2] == offset
        if not ((is_stride or is_offset) and operands[0] in reached):
            kept += [head, *operands]
    return struct.pack(f"<{len(kept)}I", *kept)


def run(*command: str | Path, **variables: str | Path) -> Outcome:
    done = subprocess.run(
        ["timeout", "--verbose", "--kill-after=5", str(TIMEOUT_SECONDS), *command],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    return Outcome(done.returncode == 0, done.stdout)


def reports(batch: Outcome, files: list[Path]) -> list[Outcome]:
    """Reads `== FILE ok|failed NAME=NUMBER...` with tabs, and then messages, for each file."""
    found = {}
    for report in re.split(r"^== ", batch.messages, flags=re.MULTILINE)[1:]:
        head, _, messages = report.partition("\n")
        file, status, *pairs = head.split("\t")
        figures = {name: float(value) for name, value in (pair.split("=") for pair in pairs)}
        found[Path(file)] = Outcome(status == "ok", messages, figures)
    stopped = Outcome(False, f"the compiler stopped at or before this:\n{batch.messages[-2000:]}")
    return [found.get(file, stopped) for file in files]


def clang(files: list[Path]) -> list[Outcome]:
    flags = ["-x", "c++", "-std=c++17", "-fsyntax-only", "-w", f"-I{HERE / 'msl'}"]
    # Metal has no double, so its 1.0 is a float.
    return [run("clang++-19", *flags, "-cl-single-precision-constant", file) for file in files]


def tint(files: list[Path]) -> list[Outcome]:
    return reports(run("node", HERE / "tint.js", WORK / "dawn/dawn.node", *files), files)


def spirv_val(files: list[Path]) -> list[Outcome]:
    program = WORK / "spirv-tools/prefix/bin/spirv-val"
    return [run(program, "--target-env", "vulkan1.3", file) for file in files]


def hlsl(compiler: str, files: list[Path]) -> list[Outcome]:
    # "=n" takes Microsoft's DLL, and not Wine's own of the same name.
    overrides = "d3dcompiler_47=n;mscoree,mshtml="
    variables = {"WINEPREFIX": str(WORK / "wine"), "WINEDLLOVERRIDES": overrides}
    batch = run("wine", WORK / "hlsl.exe", compiler, *files, WINEDEBUG="-all", **variables)
    return reports(batch, files)


def fxc(files: list[Path]) -> list[Outcome]:
    outcomes = hlsl("fxc", files)
    for file, outcome in zip(files, outcomes, strict=True):
        # The checker is for debugging, and may be slow.
        if not outcome.ok or "-checked." in file.name:
            continue
        seconds = outcome.figures["seconds"]
        # Other work on the machine can double even CPU time, so the best of three counts.
        for _ in range(2):
            if seconds > FXC_SECONDS:
                seconds = min(seconds, hlsl("fxc", [file])[0].figures.get("seconds", seconds))
        outcome.figures["seconds"], outcome.ok = seconds, seconds <= FXC_SECONDS
        outcome.messages = f"took {seconds} CPU seconds, and the limit is {FXC_SECONDS}"
    return outcomes


def mesa(driver: str, shim: str, card: dict[str, str], files: list[Path]) -> list[Outcome]:
    """The shim stands in for the kernel's driver of a card that is not there."""
    lib = WORK / "mesa/usr/lib/x86_64-linux-gnu"
    loader = [f"{lib}/ld-linux-x86-64.so.2", "--library-path", f"{lib}:/usr/lib/x86_64-linux-gnu"]
    preload = ["--preload", f"{lib}/lib{shim}_noop_drm_shim.so"]
    variables = card | only_driver(WORK / f"mesa/usr/share/vulkan/icd.d/{driver}_icd.json")
    variables |= {"MESA_SHADER_CACHE_DISABLE": "true", "RUST_BACKTRACE": "0"}
    outcomes = []
    # One at a time, because a driver's messages come before the report that they belong to.
    for file in files:
        whole = run(*loader, *preload, WORK / "isa", file, **variables)
        outcomes.append(replace(reports(whole, [file])[0], messages=whole.messages))
    return outcomes


def only_driver(manifest: Path) -> dict[str, str]:
    return {"VK_ICD_FILENAMES": str(manifest), "VK_DRIVER_FILES": str(manifest)}


# The forms that each compiler is given, and how it is run.
COMPILERS: dict[str, tuple[list[str], Callable[[list[Path]], list[Outcome]]]] = {
    "clang": (["metal"], clang),
    "tint": (["wgsl"], tint),
    "spirv-val": (["spv", "clamped.spv"], spirv_val),
    "fxc": (["fxc.hlsl"], fxc),
    "dxc": (["dxc.hlsl"], partial(hlsl, "dxc")),
    "aco": (["spv"], partial(mesa, "radeon", "amdgpu", {"AMDGPU_GPU_ID": "navi31"})),
    "nak": (["spv"], partial(mesa, "nouveau", "nouveau", {"NOUVEAU_CHIPSET": "172"})),
}
CARDS = ["aco", "nak"]
FIGURES = ["seconds", "Spilled VGPRs", "SLM Size"]


def compile_all(check: str, files: list[Path]) -> dict[Path, Outcome]:
    batches = [files[start : start + BATCH] for start in range(0, len(files), BATCH)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = [one for batch in pool.map(COMPILERS[check][1], batches) for one in batch]
    return dict(zip(files, outcomes, strict=True))


def print_figures(outcomes: dict[str, Outcome]) -> None:
    """The worst variant of the worst kernels, and the worst form under the checker."""
    for name, (checked, most) in product(FIGURES, [(False, 6), (True, 1)]):
        values = [(outcome.figures.get(name, 0), variant) for variant, outcome in outcomes.items()]
        ranked = sorted((n, v) for n, v in values if n and matches("checked", v) == checked)
        by_kernel = {variant.split()[0]: (value, variant) for value, variant in ranked}
        for value, variant in sorted(by_kernel.values(), reverse=True)[:most]:
            print(f"  {name}: {value:g} in {variant}")


def check_compiler(check: str, waivers: list[Waiver], only: str) -> list[str]:
    index = (WORK / "shaders/index.tsv").read_text().splitlines()
    listed = {
        file: variant
        for stem, variant in (line.split("\t") for line in index)
        for form in COMPILERS[check][0]
        if (file := WORK / f"shaders/{stem}.{form}").exists()
        and not (check in CARDS and is_for_software(variant))
    }
    variants = {file: variant for file, variant in listed.items() if matches(only, variant)}
    if not variants:
        return ["there is nothing to compile"]
    outcomes = compile_all(check, list(variants))
    faults, waived = [], set()
    for waiver in waivers:
        copies = {}
        for pattern in waiver.variants:
            if not any(matches(pattern, variant) for variant in listed.values()):
                faults.append(f"an exception names `{pattern}`, which is no variant")
        for file, variant in list(variants.items()):
            if not any(matches(pattern, variant) for pattern in waiver.variants):
                continue
            if outcomes[file].ok:
                faults.append(f"{variant}: passes; take it out of exceptions.toml")
            elif re.search(waiver.error, outcomes[file].messages):
                waived.add(variants.pop(file))
                # A compiler may stop at its first error, so a copy without the cause is judged.
                if waiver.replace or waiver.strip_layout:
                    copies[waiver.without_cause(file)] = variant
        variants |= copies
        outcomes |= compile_all(check, list(copies))

    print(
        f"  {len(waived.union(variants.values()))} forms, {len(waived)} of them with an exception"
    )
    print_figures({variant: outcomes[file] for file, variant in variants.items()})
    failed = {
        variant: outcomes[file] for file, variant in variants.items() if not outcomes[file].ok
    }
    return faults + [f"{variant}:\n{out.messages.strip()}" for variant, out in failed.items()]


def replay(*wrapper: str | Path, **variables: str | Path) -> Outcome:
    """Runs the cases on a card's kernels, and on a software driver's."""
    command = [*wrapper, WORK / "inbounds", "replay", HERE.parent.parent / "tests/cases"]
    card, own = (run(*command, INBOUNDS_TEST_POLICY=p, **variables) for p in ("card", "software"))
    return replace(own, ok=card.ok and own.ok, messages=card.messages + own.messages)


def check_layer(waivers: list[Waiver]) -> list[str]:
    prefix = WORK / "validation-layers/prefix"
    outcome = replay(
        HERE.parent / "with-mesa26.sh",
        LD_LIBRARY_PATH=prefix / "lib",
        VK_LAYER_PATH=prefix / "share/vulkan/explicit_layer.d",
        VK_INSTANCE_LAYERS="VK_LAYER_KHRONOS_validation",
        VK_LAYER_REPORT_FLAGS="error,warn,info",
        VK_LAYER_ENABLE_MESSAGE_LIMIT="0",
        VK_LAYER_CHECK_SHADERS_CACHING="0",
        VK_LAYER_VALIDATE_SYNC="1",
        VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC="1",
    )
    if not outcome.ok:
        return [outcome.messages]
    findings = re.findall(r"Validation (?:Error|Warning).*?\n\n", outcome.messages, re.DOTALL)
    faults = [f for f in findings if not any(re.search(waiver.error, f) for waiver in waivers)]
    print(f"  {len(findings)} findings, {len(findings) - len(faults)} of them with an exception")
    if "Validation Information" not in outcome.messages:
        faults.append("the layer was not loaded")
    for waiver in waivers:
        if not any(re.search(waiver.error, finding) for finding in findings):
            faults.append(f"`{waiver.error}` is not found; take it out of exceptions.toml")
    return faults


def check_swiftshader() -> list[str]:
    # A kernel that it cannot compile takes all memory.
    driver = only_driver(Path("/usr/lib/chromium/vk_swiftshader_icd.json"))
    outcome = replay("prlimit", f"--data={2 << 30}", **driver)
    print(f"  {outcome.messages.strip().splitlines()[-1]}")
    return [] if outcome.ok else [outcome.messages]


def main() -> None:
    only, *checks = sys.argv[2:]
    listed = tomllib.loads((HERE / "exceptions.toml").read_text())["exception"]
    failed = []
    for check in checks:
        print(f"== {check}", flush=True)
        start = time.monotonic()
        waivers = [Waiver(**entry) for entry in listed if entry["check"] == check]
        if check == "layer":
            faults = check_layer(waivers)
        elif check == "swiftshader":
            faults = check_swiftshader()
        else:
            faults = check_compiler(check, waivers, only)
        for fault in faults:
            print(f"FAILED {fault}\n")
        print(f"  {len(faults)} faults, in {time.monotonic() - start:.0f} s", flush=True)
        failed += [check] if faults else []
    if failed:
        sys.exit(f"error: these checks failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
