"""Whether time and memory stay linear at ten times the batch, the nodes and the models."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from loadtest.bench import timers
from loadtest.bench.findings import Findings, Target
from loadtest.bench.plan import Case, Plan
from loadtest.model_folder import load_arrays
from loadtest.serving import run_load, serve_stator
from loadtest.stator_bench import bench

FACTOR = 10
# Ten times, and a fifth more for noise and for caches.
MOST_GROWTH = 12
LAYERS = 333  # Of three nodes each.
WIDTH = 8  # So narrow that the nodes cost more than their weights.
MODELS = 20
MOST_STARTS = 3
MB = 1e6

# What grows, what is measured, and the figures before and after.
Row = tuple[str, str, float, float]


def growth(plan: Plan) -> Findings:
    findings = Findings("Growth")
    rows = []
    for case in plan.cases([("mlp", "b32")]):
        rows += [*_batch(plan, case), *_nodes(plan), *_models(plan, case)]
    for subject, figure, small, large in rows:
        name = f"ten times the {subject}: {figure.partition(' (')[0]}"
        ratio = large / small if small > 0 else None
        findings.targets.append(Target(name, ratio, "at most", MOST_GROWTH))
    findings.add_table(("ten times the", "figure", "before", "after"), rows)
    return findings


def _batch(plan: Plan, case: Case) -> Iterator[Row]:
    rows = {name: np.concatenate([x] * FACTOR) for name, x in load_arrays(case.inputs).items()}
    requests = (case.inputs, plan.save("large", rows))
    times = plan.alternate({file: timers.stator(case.model, [file]) for file in requests})
    arenas = {}
    for file in requests:
        with serve_stator(case.model, "--device=cpu", "--workers=1") as server:
            run_load(server, case.served_name, "--inputs", file, "--requests", 1)
            arenas[file] = server.metric("stator_arena_bytes") / MB
    small, large = requests
    yield "batch", "a request (µs)", times[small], times[large]
    yield "batch", "the arena (MB)", arenas[small], arenas[large]


def _nodes(plan: Plan) -> Iterator[Row]:
    chains = [_write_chain(plan, 1 + more) for more in (0, LAYERS, FACTOR * LAYERS)]
    inputs = [plan.save("row", {"x0": np.ones((1, WIDTH), np.float32)})]
    times = plan.alternate({chain: timers.stator(chain, inputs) for chain in chains})
    loads = [
        min(bench(chain, inputs, 1)["load_ms"] for _ in range(_starts(plan))) for chain in chains
    ]
    yield "nodes", "a request (µs)", *_added(list(times.values()))
    yield "nodes", "loading (ms)", *_added(loads)
    yield "nodes", "peak memory (MB)", *_added([_start(plan, chain)[1] for chain in chains])


def _models(plan: Plan, case: Case) -> Iterator[Row]:
    repositories = (
        _repository(plan, case.model, 1 + more) for more in (0, MODELS, FACTOR * MODELS)
    )
    times, peaks = zip(*(_start(plan, repository) for repository in repositories), strict=True)
    yield "models", "loading (ms)", *_added(times)
    yield "models", "peak memory (MB)", *_added(peaks)


def _added(figures: Sequence[float]) -> tuple[float, float]:
    """Less the first of three, since a fixed cost would hide growth that is worse than linear."""
    fixed, small, large = figures
    return small - fixed, large - fixed


def _starts(plan: Plan) -> int:
    return min(plan.effort.rounds, MOST_STARTS)


def _start(plan: Plan, source: Path) -> tuple[float, float]:
    """The least milliseconds and peak megabytes that a server takes to get ready."""
    argument = f"--model-repository={source}" if source.is_dir() else source
    times, peaks = [], []
    for _ in range(_starts(plan)):
        with serve_stator(argument, "--device=cpu") as server:
            times.append(server.start_seconds * 1e3)
            peaks.append(server.peak_bytes() / MB)
    return min(times), min(peaks)


def _repository(plan: Plan, model: Path, copies: int) -> Path:
    repository = plan.scratch / f"repository{copies}"
    repository.mkdir()
    for number in range(copies):
        link = repository / f"model{number}" / "1" / "model.onnx"
        link.parent.mkdir(parents=True)
        link.symlink_to(model.resolve())
    return repository


def _write_chain(plan: Plan, layers: int) -> Path:
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for n in range(layers):
        for name, shape in ((f"w{n}", (WIDTH, WIDTH)), (f"b{n}", (WIDTH,))):
            weights.append(numpy_helper.from_array(random.normal(size=shape).astype("f4"), name))
        nodes += [
            helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"product{n}"]),
            helper.make_node("Add", [f"product{n}", f"b{n}"], [f"sum{n}"]),
            helper.make_node("Tanh", [f"sum{n}"], [f"x{n + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, ["batch", WIDTH])
        for n in (0, layers)
    )
    graph = helper.make_graph(nodes, "chain", [first], [last], weights)
    path = plan.scratch / f"chain{layers}.onnx"
    onnx.save(
        helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)]), path
    )
    return path
