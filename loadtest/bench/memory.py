"""What a model takes in memory, beside its file and beside the least that it could."""

from loadtest import stator_bench
from loadtest.bench.findings import Findings, Target
from loadtest.bench.plan import Case, Plan
from loadtest.bench.served import ONE_ROW_CASES
from loadtest.serving import run_load, serve_stator

MB = 1e6
MOST_WEIGHTS_OVER_FILE = 1.1
MOST_WITH_WINOGRAD = 3.5
MOST_OTHER_MEGABYTES = 40
MOST_PLAN_OVER_LIVE = 1.15


def memory(plan: Plan) -> Findings:
    findings, rows, plans = Findings("Memory"), [], []
    for case in plan.cases(ONE_ROW_CASES):
        name, model = case.folder.path.name, stator_bench.inspect(case.model)
        file, weights = case.model.stat().st_size, model["weight_bytes"]
        arenas, resident, peak = _served_bytes(case)
        rows.append((name, *(size / MB for size in (file, weights, arenas, resident, peak))))
        fresh = stator_bench.bench(case.model, [case.inputs], 1)
        arena, live = fresh["arena_bytes"], fresh["live_bytes"]
        plans.append((name, arena, live))

        steps = " ".join(f"{step['op']} {step['detail']}" for step in model["steps"])
        limit = MOST_WITH_WINOGRAD if "winograd" in steps.lower() else MOST_WEIGHTS_OVER_FILE
        other = (resident - weights - arenas) / MB
        findings.targets += [
            Target(f"{name}: packed weights over the file", weights / file, "at most", limit),
            Target(
                f"{name}: resident beyond weights and arenas",
                other,
                "at most",
                MOST_OTHER_MEGABYTES,
                " MB",
            ),
            Target(
                f"{name}: a fresh plan over the largest live set",
                arena / live if live else None,
                "at most",
                MOST_PLAN_OVER_LIVE,
            ),
        ]
    sizes = ("file", "packed weights", "arenas", "resident", "peak during load")
    findings.add_table(("model", *(f"{size} (MB)" for size in sizes)), rows)
    findings.add_table(("model", "fresh plan (bytes)", "largest live set (bytes)"), plans)
    return findings


def _served_bytes(case: Case) -> tuple[float, int, int]:
    """Arenas and resident size after some requests, and the peak before them."""
    with serve_stator(case.model, "--device=cpu") as server:
        peak = server.peak_bytes()
        flags = ("--inputs", case.inputs, "--expect", case.expected)
        run_load(server, case.served_name, *flags, "--clients", 4, "--requests", 16)
        return server.metric("stator_arena_bytes"), server.resident_bytes(), peak
