"""What a second core gives: to two requests at once, and to a lone one."""

from functools import partial

from loadtest import stator_bench
from loadtest.bench import timers
from loadtest.bench.findings import Findings, Target
from loadtest.bench.plan import Case, Plan

LEAST_FROM_TWO_WORKERS = 1.8
LEAST_FROM_IDLE_CORE = 1.6
LARGE_CASES = (("minilm", "b1x128"), ("resnet18", "b1"))
SMALL_CASES = (("deep_wide", "b1"), ("mlp", "b1"), ("dlrm", "b32"))
# Rounds are longer here, since threads take a while to start and to find a core each.
STRETCH = 6


def two_cores(plan: Plan) -> Findings:
    findings, workers, threads = Findings("Two cores"), [], []
    for case in plan.cases((*SMALL_CASES, *LARGE_CASES)):
        entrants = {count: partial(_microseconds_between_answers, case, count) for count in (1, 2)}
        one, two = plan.alternate(entrants, stretch=STRETCH).values()
        workers.append((str(case), 1e6 / one, 1e6 / two))
        name = f"{case}: two workers' rate over one's"
        findings.targets.append(Target(name, one / two, "at least", LEAST_FROM_TWO_WORKERS))
    for case in plan.cases(LARGE_CASES):
        timer = partial(timers.checked_stator, case.model, case.requests(), "--threads")
        one, two = plan.alternate({1: timer(1), 2: timer(2)}, stretch=STRETCH).values()
        threads.append((str(case), one, two))
        name = f"{case}: a lone request's gain from an idle core"
        findings.targets.append(Target(name, one / two, "at least", LEAST_FROM_IDLE_CORE))
    findings.add_table(("case", "one worker (requests/s)", "two workers (requests/s)"), workers)
    findings.add_table(("case", "one thread (µs)", "two threads (µs)"), threads)
    return findings


def _microseconds_between_answers(case: Case, workers: int, iterations: int) -> float:
    inputs = [inputs for inputs, _ in case.requests()]
    report = stator_bench.bench(case.model, inputs, iterations, "--workers", workers)
    return 1e6 / float(report["requests_per_second"])
