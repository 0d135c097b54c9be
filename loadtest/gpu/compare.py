"""Times Stator beside PyTorch, eager and with CUDA graphs, from host memory to host memory."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from loadtest.model_folder import by_position, save_arrays
from loadtest.models.catalog import BENCHMARK_MODELS
from loadtest.models.recipe import Inputs, Recipe
from loadtest.pt2_export import export_program
from loadtest.stator_bench import STATOR

Request = Callable[[], object]

# Stator's latency may be at most this share of eager PyTorch's, for these models at batch 1.
TARGET_SHARE = 1 / 3
TARGET_MODELS = ("deep_wide", "dlrm", "minilm")
WARM_UP_RUNS = 10


def median_microseconds(request: Request, iterations: int) -> float:
    samples = []
    for _ in range(WARM_UP_RUNS + iterations):
        started = time.perf_counter_ns()
        request()
        samples.append(time.perf_counter_ns() - started)
    return statistics.median(samples[WARM_UP_RUNS:]) / 1e3


def run_eagerly(recipe: Recipe, inputs: Inputs, device: str) -> Inputs:
    moved = {name: tensor.to(device, non_blocking=True) for name, tensor in inputs.items()}
    return {name: tensor.cpu() for name, tensor in recipe.run_eagerly(moved).items()}


def capture(recipe: Recipe, inputs: Inputs) -> Request:
    """One graph holds the copies too, which is PyTorch at its best."""
    results = {name: x.pin_memory() for name, x in run_eagerly(recipe, inputs, "cuda").items()}
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        moved = {name: tensor.to("cuda", non_blocking=True) for name, tensor in inputs.items()}
        for name, tensor in recipe.run_eagerly(moved).items():
            results[name].copy_(tensor, non_blocking=True)

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return replay


def time_stator(recipe: Recipe, inputs: Inputs, device: str, iterations: int) -> float:
    """Its answer must first match that of eager PyTorch on the CPU."""
    with tempfile.TemporaryDirectory() as folder:
        model, request, answer = (Path(folder, name) for name in ("m.pt2", "in.npz", "out.npz"))
        torch.export.save(export_program(recipe), model)
        for path, prefix, tensors in (
            (request, "INPUT", inputs),
            (answer, "OUTPUT", recipe.run_eagerly(inputs)),
        ):
            save_arrays(path, by_position({n: x.numpy() for n, x in tensors.items()}, prefix))

        def stator(command: str, *flags: object) -> bytes:
            words = (STATOR, command, model, "--device", device, "--inputs", request, *flags)
            return subprocess.check_output([str(word) for word in words])

        stator("run", "--expect", answer)
        return float(json.loads(stator("bench", "--iterations", iterations, "--json"))["p50_us"])


def compare(name: str, device: str, iterations: int) -> bool:
    """Prints the row of the model's first case, and returns whether it is on target."""
    recipe = BENCHMARK_MODELS[name]()
    case, inputs = next(iter(recipe.cases.items()))
    ours = time_stator(recipe, inputs, device, iterations)
    recipe.module.to(device)
    if device == "cuda":
        inputs = {key: tensor.pin_memory() for key, tensor in inputs.items()}
    eager = median_microseconds(partial(run_eagerly, recipe, inputs, device), iterations)
    graphed = "-"
    try:
        if device == "cuda":
            graphed = f"{median_microseconds(capture(recipe, inputs), iterations):.1f}"
    except RuntimeError as error:
        print(f"PyTorch cannot capture {name}: {error}", file=sys.stderr)
    print(f"| {name} | {case} | {ours:.1f} | {eager:.1f} | {graphed} | {ours / eager:.2f} |")
    return device == "cpu" or name not in TARGET_MODELS or ours <= eager * TARGET_SHARE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=BENCHMARK_MODELS, help="by default, all")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--iterations", type=int, default=300)
    arguments = parser.parse_args()
    if arguments.name:
        torch.backends.cudnn.allow_tf32 = False
        sys.exit(0 if compare(arguments.name, arguments.device, arguments.iterations) else 1)

    hardware = torch.cuda.get_device_name() if arguments.device == "cuda" else "the CPU"
    print(f"Median microseconds in FP32 on {hardware}, beside PyTorch {torch.__version__}\n")
    print("| model | case | Stator | eager | CUDA graph | Stator / eager |")
    print("|---|---|--:|--:|--:|--:|", flush=True)
    # A process for each, because a capture that fails can leave PyTorch unusable.
    command = [sys.executable, "-m", "loadtest.gpu.compare", *sys.argv[1:]]
    if missed := [name for name in BENCHMARK_MODELS if subprocess.call([*command, name]) != 0]:
        sys.exit(f"failed, or above a third of eager PyTorch's time: {', '.join(missed)}")


if __name__ == "__main__":
    main()
