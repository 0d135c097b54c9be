"""The sections that time one request on one thread."""

import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from loadtest import stator_bench
from loadtest.bench import plots, timers
from loadtest.bench.findings import Findings, Target
from loadtest.bench.plan import MIN_ITERATIONS, Plan, say
from loadtest.bench.race import (
    ENGINES,
    ONNXRUNTIME,
    OPENVINO,
    RIVALS,
    STATOR,
    Race,
    race,
    race_exports,
)
from loadtest.model_folder import EXPORTERS, ModelFolder, by_position, load_arrays

MOST_INSTRUCTIONS = 2000
LEAST_SPEEDUPS = {
    ("deep_wide", "b1"): 10,
    ("mlp", "b1"): 1.5,
    ("mlp", "b32"): 1.05,
    ("dlrm", "b1"): 5,
    ("dlrm", "b32"): 2,
    ("minilm", "b1x16"): 1.25,
    ("minilm", "b1x128"): 1.15,
    ("resnet18", "b1"): 1.4,
    ("mobilenet_v3_small", "b1"): 1.3,
}
LEAST_CLASSICAL = 0.9
LEAST_CLASSICAL_MEAN = 1.5

FIXTURES = Path(__file__).resolve().parents[2] / "tests" / "fixtures"


def exported_models(root: Path) -> list[str]:
    return sorted(file.parents[1].name for file in root.glob("[!.]*/legacy/model.onnx"))


def classical_models() -> list[Path]:
    return sorted(FIXTURES.glob("classical/*.onnx"))


def models(plan: Plan) -> Findings:
    from loadtest.models.catalog import BENCHMARK_MODELS

    findings, races, limits = Findings("Benchmark models"), [], {}
    for case in plan.cases(_timed_cases(plan)):
        build = BENCHMARK_MODELS.get(case.folder.path.name)
        races.append(result := race_exports(plan, case, build() if build else None))
        if limit := LEAST_SPEEDUPS.get((case.folder.path.name, case.name)):
            limits[result.name] = limit
            name = f"{case}: the peer's time over Stator's"
            findings.targets.append(Target(name, result.speedup(*RIVALS), "at least", limit))
    add_races(findings, races, ENGINES)
    by_file = [(engine, file) for engine in (STATOR, ONNXRUNTIME, OPENVINO) for file in EXPORTERS]
    findings.add_table(
        ("case", *(f"{engine}, {exporter} (µs)" for engine, exporter in by_file)),
        [(result.name, *map(result.microseconds.get, by_file)) for result in races],
    )
    findings.plots["models.svg"] = partial(plots.speedups, races, limits)
    return findings


def classical(plan: Plan) -> Findings:
    races = []
    for model in classical_models():
        if not plan.covers(model.stem):
            continue
        say(f"  {model.stem}")
        inputs, expected = (
            plan.save(side, {name: rows[:1] for name, rows in arrays.items()})
            for side in ("in", "out")
            for arrays in [load_arrays(model.with_suffix(f".{side}.npz"))]
        )
        ours = {(STATOR, ""): timers.checked_stator(model, [(inputs, expected)])}
        peer = {(ONNXRUNTIME, ""): partial(timers.onnxruntime, model, [(inputs, expected)])}
        races.append(race(plan, model.stem, ours, peer))
    limits = (LEAST_CLASSICAL, LEAST_CLASSICAL_MEAN)
    return set_findings("Classical models", "classical", races, (STATOR, ONNXRUNTIME), *limits)


def archives(plan: Plan) -> Findings:
    rows = []
    for case in plan.cases(_timed_cases(plan)):
        renamed = (
            plan.save("in", by_position(load_arrays(case.inputs), "INPUT")),
            plan.save("out", by_position(load_arrays(case.expected), "OUTPUT")),
        )
        entrants = {
            name: timers.stator(case.folder.model(name), [case.inputs]) for name in EXPORTERS
        }
        entrants["pt2"] = timers.checked_stator(case.folder.archive("saved"), [renamed])
        times = plan.alternate(entrants, MIN_ITERATIONS)
        archive, onnx = times.pop("pt2"), min(times.values())
        rows.append((str(case), archive, onnx, archive / onnx))
    findings = Findings("`.pt2` beside ONNX")
    findings.add_table(("case", ".pt2 (µs)", "the faster ONNX file (µs)", "ratio"), rows)
    return findings


def instructions(plan: Plan) -> Findings:
    findings = Findings("Overhead")
    count = stator_bench.instructions_per_iteration
    rows = [
        (str(case), exporter, count(case.folder.model(exporter), case.inputs))
        for case in plan.cases([("deep_wide", "b1")])
        for exporter in EXPORTERS
    ]
    findings.add_table(("case", "exporter", "instructions per iteration (callgrind)"), rows)
    findings.targets += [
        Target(f"{case}, {exporter}: instructions", counted, "at most", MOST_INSTRUCTIONS, "")
        for case, exporter, counted in rows
    ]
    return findings


def _timed_cases(plan: Plan) -> list[tuple[str, str]]:
    """The cases with a target, and then every case of a model that has none."""
    others = set(exported_models(plan.models)) - {model for model, _ in LEAST_SPEEDUPS}
    return [
        *LEAST_SPEEDUPS,
        *(
            (name, case)
            for name in sorted(others)
            for case in ModelFolder(plan.models / name).cases()
        ),
    ]


def set_findings(
    title: str,
    stem: str,
    races: Sequence[Race],
    engines: Sequence[str],
    least: float,
    least_mean: float,
) -> Findings:
    findings = Findings(title)
    if not races:
        return findings
    add_races(findings, races, engines)
    speedups = {result.name: value for result in races if (value := result.speedup(*RIVALS))}
    subject = f"{title.lower()} ({len(races)})"
    lowest = mean = None
    lowest_name = "the lowest"
    if len(speedups) == len(races):
        lowest, mean = min(speedups.values()), statistics.geometric_mean(speedups.values())
        lowest_name += f", {min(speedups, key=speedups.__getitem__)}"
    findings.targets += [
        Target(f"{subject}: {lowest_name}", lowest, "at least", least),
        Target(f"{subject}: the geometric mean", mean, "at least", least_mean),
    ]
    limits = {result.name: least for result in races}
    findings.plots[f"{stem}.svg"] = partial(plots.speedups, races, limits)
    return findings


def add_races(findings: Findings, races: Sequence[Race], engines: Sequence[str]) -> None:
    ratios = {"peer": RIVALS} | ({OPENVINO: (OPENVINO,)} if OPENVINO in engines else {})
    findings.add_table(
        ("case", *(f"{name} (µs)" for name in engines), *(f"{name} / Stator" for name in ratios)),
        [
            (
                result.name,
                *map(result.best, engines),
                *(result.speedup(*of) for of in ratios.values()),
            )
            for result in races
        ],
    )
    findings.add_table(
        ("case", "left out", "because"),
        [
            (result.name, ", ".join(filter(None, entrant)), f"`{cause}`")
            for result in races
            for entrant, cause in result.absences.items()
        ],
    )
