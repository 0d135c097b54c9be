"""Runs clang-tidy on each file of a build that has changed since it last passed."""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = ("clang-tidy-19", "--quiet", "--extra-arg=-Wno-unknown-warning-option")
# The project's own includes all start at its root.
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)


@functools.cache
def includes(file: Path) -> list[Path]:
    names = INCLUDE.findall(file.read_text())
    paths = (
        ROOT / name.replace(".grpc.pb.h", ".proto").replace(".pb.h", ".proto") for name in names
    )
    return [path for path in paths if path.is_file()]


def fingerprint(source: Path, command: str) -> str:
    """Of all that decides the outcome, but for the system's headers."""
    files = [ROOT / ".clang-tidy", source]
    for file in files:
        files += [header for header in includes(file) if header not in files]
    return hashlib.sha256(command.encode() + b"".join(map(Path.read_bytes, files))).hexdigest()


def check(build: Path, source: Path, command: str) -> bool:
    stamp = build / "tidy" / fingerprint(source, command)
    if not stamp.exists():
        result = subprocess.run([*TIDY, "-p", build, source], capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout + result.stderr, flush=True)
            return False
        stamp.touch()
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("folders", nargs="+", type=Path)
    arguments = parser.parse_args()
    (arguments.build / "tidy").mkdir(exist_ok=True)
    entries = json.loads((arguments.build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    sources = [
        source
        for folder in arguments.folders
        for source in commands
        if source.is_relative_to(folder.resolve())
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = sum(pool.map(lambda file: check(arguments.build, file, commands[file]), sources))
    print(f"clang-tidy passes {passed} of {len(sources)} files")
    sys.exit(0 if sources and passed == len(sources) else 1)


if __name__ == "__main__":
    main()
