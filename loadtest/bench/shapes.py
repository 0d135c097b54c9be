"""What it costs when each request has other shapes than the one before."""

import statistics
from collections.abc import Sequence

import numpy as np

from loadtest.bench import timers
from loadtest.bench.findings import Findings, Target
from loadtest.bench.plan import Case, Plan
from loadtest.model_folder import Arrays, load_arrays

MOST_FOR_NEW_SHAPE = 1.2
# Its whole run takes a third of a microsecond.
MOST_FOR_DEEP_WIDE = 1.5

# Requests are cut from these cases, to these sizes.
CUTS = {
    ("deep_wide", "b64"): ("rows", (1, 2, 3, 4)),
    ("mlp", "b32"): ("rows", (1, 2, 3, 4)),
    ("minilm", "b1x128"): ("tokens", (14, 15, 16, 17)),
}
RAGGED = (("dlrm", "b1"), ("dlrm", "b32"))


def new_shapes(plan: Plan) -> Findings:
    findings, rows = Findings("New shapes"), []

    def measure(name: str, case: Case, changing: list[Arrays], steady: list[list[Arrays]]) -> None:
        streams = [changing, *steady]
        entrants = {
            index: timers.stator(
                case.model,
                [plan.save(f"{index}-{n}", arrays) for n, arrays in enumerate(stream)],
                key="mean_us",
            )
            for index, stream in enumerate(streams)
        }
        new, *others = plan.alternate(entrants, least=4 * len(changing)).values()
        repeated = statistics.mean(others)
        rows.append((name, new, repeated))
        target = f"{name}: a new shape's time over a repeated one's"
        most = MOST_FOR_DEEP_WIDE if case.folder.path.name == "deep_wide" else MOST_FOR_NEW_SHAPE
        findings.targets.append(Target(target, new / repeated, "at most", most))

    for case in plan.cases(CUTS):
        unit, sizes = CUTS[case.folder.path.name, case.name]
        whole = load_arrays(case.inputs)
        cuts = [
            {name: x[:size] if unit == "rows" else x[:, :size] for name, x in whole.items()}
            for size in sizes
        ]
        name = f"{case.folder.path.name}, {sizes[0]} to {sizes[-1]} {unit}"
        measure(name, case, cuts, [[cut] for cut in cuts])
    for case in plan.cases(RAGGED):
        variants = [load_arrays(inputs) for inputs, _ in case.requests()]
        measure(f"{case}, ragged", case, variants, [_of_one_shape(variants)])
    findings.add_table(("requests", "changing (µs)", "repeated (µs)"), rows)
    return findings


def _of_one_shape(variants: Sequence[Arrays]) -> list[Arrays]:
    """As many requests, shaped like the median one. Ids differ, so caches miss about as often."""
    by_size = sorted(variants, key=lambda arrays: sum(x.size for x in arrays.values()))
    typical = by_size[len(by_size) // 2]
    random = np.random.default_rng(0)
    pools = {
        name: np.concatenate([arrays[name] for arrays in variants])
        for name in typical
        if name.startswith("indices")
    }
    return [
        typical | {name: random.choice(pool, typical[name].size) for name, pool in pools.items()}
        for _ in variants
    ]
