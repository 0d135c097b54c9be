"""Times Stator beside ONNX Runtime, each on one thread, and prints a Markdown report."""

import argparse
import platform
import re
import tempfile
from pathlib import Path

import onnxruntime

from loadtest import stator_bench
from loadtest.model_folder import (
    BENCHMARK_ROOT,
    EXPORTERS,
    ModelFolder,
    by_position,
    load_arrays,
    save_arrays,
)
from loadtest.peer import OnnxRuntime

# Many short rounds, of which the fastest counts: on a shared host, neighbours only ever add time.
MICROSECONDS_PER_ROUND = 50_000
MIN_ITERATIONS = 3


def time_both(model: Path, inputs: Path, rounds: int) -> tuple[float, float]:
    """Stator's and the peer's median microseconds. They take turns, so that drift hits both."""
    peer = OnnxRuntime(model)
    arrays = load_arrays(inputs)
    estimate = peer.median_microseconds(arrays, MIN_ITERATIONS)
    iterations = max(MIN_ITERATIONS, round(MICROSECONDS_PER_ROUND / estimate))
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(stator_bench.median_microseconds(model, inputs, iterations))
        theirs.append(peer.median_microseconds(arrays, iterations))
    return min(ours), min(theirs)


def print_times(folders: list[ModelFolder], rounds: int) -> None:
    print(f"One thread of {_cpu_name()}; the best median of {rounds} alternating rounds.")
    print(f"ONNX Runtime {onnxruntime.__version__} is called from Python, with bound buffers.\n")
    print("| model | case | exporter | Stator (µs) | ONNX Runtime (µs) | ratio |")
    print("|---|---|---|--:|--:|--:|")
    for folder in folders:
        for case in folder.cases():
            for exporter in EXPORTERS:
                ours, theirs = time_both(folder.model(exporter), folder.inputs(case), rounds)
                times = f"{ours:,.2f} | {theirs:,.2f} | {ours / theirs:.2f}"
                print(f"| {folder.path.name} | {case} | {exporter} | {times} |", flush=True)


def print_archive_times(folders: list[ModelFolder], rounds: int) -> None:
    print("\n| model | case | .pt2 (µs) | the faster ONNX file (µs) | ratio |")
    print("|---|---|--:|--:|--:|")
    for folder in folders:
        for case in folder.cases():
            with tempfile.NamedTemporaryFile(suffix=".npz") as renamed:
                inputs = folder.inputs(case)
                save_arrays(Path(renamed.name), by_position(load_arrays(inputs), "INPUT"))
                runs = [(folder.archive("saved"), Path(renamed.name))]
                runs += [(folder.model(exporter), inputs) for exporter in EXPORTERS]
                archive, *files = _median_times(runs, rounds)
            times = f"{archive:,.2f} | {min(files):,.2f} | {archive / min(files):.2f}"
            print(f"| {folder.path.name} | {case} | {times} |", flush=True)


def _median_times(runs: list[tuple[Path, Path]], rounds: int) -> list[float]:
    estimate = stator_bench.median_microseconds(*runs[0], MIN_ITERATIONS)
    iterations = max(MIN_ITERATIONS, round(MICROSECONDS_PER_ROUND / estimate))
    times = [
        [stator_bench.median_microseconds(*run, iterations) for run in runs] for _ in range(rounds)
    ]
    return [min(column) for column in zip(*times, strict=True)]


def print_instructions(folder: ModelFolder, case: str) -> None:
    print("\n| model | case | exporter | instructions per iteration (callgrind) |")
    print("|---|---|---|--:|")
    for exporter in EXPORTERS:
        count = stator_bench.instructions_per_iteration(folder.model(exporter), folder.inputs(case))
        print(f"| {folder.path.name} | {case} | {exporter} | {count:,} |", flush=True)


def _cpu_name() -> str:
    name = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return name[1] if name else platform.machine()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every exported model")
    parser.add_argument("--models", type=Path, default=BENCHMARK_ROOT, help="where they lie")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    exported = sorted({file.parent.name for file in arguments.models.glob("[!.]*/*.in.npz")})
    names = arguments.names or exported
    if not names or not set(names) <= set(exported):
        parser.error(f"the models in {arguments.models} are: {', '.join(exported) or 'none'}")
    folders = [ModelFolder(arguments.models / name) for name in names]
    print_times(folders, arguments.rounds)
    print_archive_times(folders, arguments.rounds)
    if "deep_wide" in names:
        print_instructions(ModelFolder(arguments.models / "deep_wide"), case="b1")


if __name__ == "__main__":
    main()
