"""Where the programs lie, and Stator's commands that need no server."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parents[1] / "build"
STATOR = Path(os.environ.get("STATOR_BINARY", BUILD / "stator"))
STATOR_LOAD = BUILD / "stator-load"
BASELINES = BUILD / "baselines"

# Only a hang takes this long.
PATIENCE_SECONDS = 300
# Start-up and load cost the same in both runs, so the difference holds iterations alone.
SHORT_RUN, LONG_RUN = 1_000, 11_000


class ProgramError(Exception):
    """A program failed. The message is what it said."""


def run(*command: object, accepted: Sequence[int] = (0,)) -> str:
    """What a program prints."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words, capture_output=True, text=True, errors="replace", timeout=PATIENCE_SECONDS
    )
    if result.returncode not in accepted:
        cause = result.stderr.strip() or f"exit status {result.returncode}"
        raise ProgramError(f"{Path(words[0]).name}: {cause}")
    return result.stdout


def bench(model: Path, inputs: Sequence[Path], iterations: int, *flags: object) -> Any:
    return json.loads(run(*_bench_command(model, inputs, iterations), *flags))


def check(model: Path, inputs: Path, expected: Path, *flags: object) -> None:
    run(STATOR, "run", model, "--device=cpu", "--inputs", inputs, "--expect", expected, *flags)


def inspect(model: Path) -> Any:
    return json.loads(run(STATOR, "inspect", model, "--device=cpu", "--json"))


def instructions_per_iteration(model: Path, inputs: Path) -> int:
    short, long = (
        _instructions(_bench_command(model, [inputs], count)) for count in (SHORT_RUN, LONG_RUN)
    )
    return round((long - short) / (LONG_RUN - SHORT_RUN))


def _bench_command(model: Path, inputs: Sequence[Path], iterations: int) -> list[object]:
    options = ["--device=cpu", "--inputs", *inputs, "--iterations", iterations, "--json"]
    return [STATOR, "bench", model, *options]


def _instructions(command: list[object]) -> int:
    with tempfile.NamedTemporaryFile("r") as counts:
        run("valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={counts.name}", *command)
        summary = re.search(r"^summary: (\d+)$", Path(counts.name).read_text(), re.MULTILINE)
    if summary is None:
        raise ProgramError("callgrind wrote no instruction count")
    return int(summary[1])
