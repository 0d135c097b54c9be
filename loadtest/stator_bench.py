"""Measures one model with `stator bench`."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

STATOR = Path(os.environ.get("STATOR_BINARY", Path(__file__).resolve().parents[1] / "build/stator"))
STATOR_LOAD = Path(__file__).resolve().parents[1] / "build/stator-load"

# Start-up and load cost the same in both runs, so the difference holds iterations alone.
SHORT_RUN, LONG_RUN = 1_000, 11_000


def median_microseconds(model: Path, inputs: Path, iterations: int) -> float:
    report = subprocess.check_output(_command(model, inputs, iterations))
    return float(json.loads(report)["p50_us"])


def instructions_per_iteration(model: Path, inputs: Path) -> int:
    short, long = (_instructions(_command(model, inputs, count)) for count in (SHORT_RUN, LONG_RUN))
    return round((long - short) / (LONG_RUN - SHORT_RUN))


def _command(model: Path, inputs: Path, iterations: int) -> list[str]:
    options = ["--inputs", inputs, "--iterations", iterations, "--threads", 1, "--json"]
    return [str(word) for word in (STATOR, "bench", model, *options)]


def _instructions(command: list[str]) -> int:
    with tempfile.NamedTemporaryFile("r") as counts:
        callgrind = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={counts.name}"]
        subprocess.run([*callgrind, *command], check=True, stdout=subprocess.DEVNULL)
        summary = re.search(r"^summary: (\d+)$", Path(counts.name).read_text(), re.MULTILINE)
    if summary is None:
        raise RuntimeError("callgrind wrote no instruction count")
    return int(summary[1])
