"""Finds programs and licences from the JSON messages of a cargo build."""

import argparse
import json
import shutil
import tomllib
from pathlib import Path
from typing import Any

NOTICES = ("licen", "copying", "copyright", "notice", "unlicense")


def copy_licences(artifacts: list[dict[str, Any]], folder: Path) -> None:
    """Copies the notices of each crate that the build compiled, and writes an index."""
    folder.mkdir(parents=True)
    crates = {Path(a["manifest_path"]) for a in artifacts if not a["package_id"].startswith("path")}
    index = []
    for manifest in sorted(crates):
        package = tomllib.loads(manifest.read_text(encoding="utf-8"))["package"]
        name = f"{package['name']}-{package['version']}"
        index.append(f"{name}\t{package.get('license', '')}\t{package.get('repository', '')}\n")
        (folder / name).mkdir()
        for notice in manifest.parent.iterdir():
            if notice.name.lower().startswith(NOTICES):
                copy = shutil.copytree if notice.is_dir() else shutil.copyfile
                copy(notice, folder / name / notice.name)
    (folder / "INDEX.tsv").write_text("".join(index), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", type=Path)
    parser.add_argument("--program", help="print the path of this target's executable")
    parser.add_argument("--licences", type=Path, help="copy the crates' licences to this folder")
    options = parser.parse_args()
    messages = map(json.loads, options.messages.read_bytes().splitlines())
    artifacts = [message for message in messages if message["reason"] == "compiler-artifact"]
    if options.program:
        programs = {a["target"]["name"]: a["executable"] for a in artifacts if a["executable"]}
        print(programs[options.program])
    if options.licences:
        copy_licences(artifacts, options.licences)


if __name__ == "__main__":
    main()
